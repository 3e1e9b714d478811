// One call opens a window. Shortly before its end, a client starts to send as fast as it can.

const { setTimeout: sleep } = require('node:timers/promises');
const { CONTENDERS } = require('../contenders');

module.exports = async ({ name, url, limit, seconds, from, to }) => {
  const { call, allowed } = await CONTENDERS[name]({ url, limit, seconds });
  await call('warm-up');
  const [admissions, start] = [[], performance.now()];
  const elapsed = () => (performance.now() - start) / 1000;
  do {
    if (allowed(await call('client').catch((denial) => denial))) admissions.push(elapsed());
    await sleep(Math.max(1, (from - elapsed()) * 1000));
  } while (elapsed() < to);
  return admissions;
};
