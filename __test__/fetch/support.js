const { limitedFetch } = require('sliding-limiter/fetch');
const { stopLater } = require('../support/cleanup');

/** A `limitedFetch` that is closed after the test. */
function open(options) {
  const fetch = limitedFetch(options);
  stopLater(fetch.close);
  return fetch;
}

/** A `fetch` with no network. `answer` gives each call's `{ status, headers, body, afterMs }`, and `sent` has the calls. */
function fakeFetch(answer = () => ({})) {
  const sent = [];
  async function fetch(input, init) {
    const call = { at: Date.now(), input, init };
    const { afterMs, body = null, ...response } = (await answer(sent.push(call) - 1, call)) ?? {};
    if (afterMs) await new Promise((resolve) => setTimeout(resolve, afterMs));
    return new Response(body, response);
  }
  return Object.assign(fetch, { sent, times: () => sent.map(({ at }) => at) });
}

module.exports = { fakeFetch, open, URL: 'http://vendor.invalid/things' };
