// One of the fleet's processes. Its callers each make one call after another, and never pause or retry.

const { seeded } = require('../../__test__/support/util');
const { sizeAt } = require('./sizes');

const CALLERS = 10;
const BOTTLENECK_STEP_MS = 250;

const { contender, url, redis, vendor, isTold, seed, shares } = JSON.parse(process.argv[2]);
const { limit, tokenLimit, windowMs } = vendor;
const tokensOf = (headers) => Number(headers.get('x-tokens'));

const CONTENDERS = {
  'sliding-limiter'() {
    const size = tokenLimit ? { limit: tokenLimit, cost: ({ headers }) => tokensOf(headers) } : { limit };
    const limits = isTold ? [{ ...size, windowInSeconds: windowMs / 1000 }] : [];
    return require('../../dist/entries/fetch').limitedFetch({ redis, limits });
  },
  /** It learns nothing, so it is always told the limit: as an even pace, or for tokens as a reservoir that refills. */
  Bottleneck() {
    const Bottleneck = require('bottleneck');
    const step = (tokenLimit * BOTTLENECK_STEP_MS) / windowMs;
    const pace = tokenLimit
      ? {
          // On Redis it refills only at a heartbeat, which by default is every 5 s.
          heartbeatInterval: BOTTLENECK_STEP_MS,
          reservoir: step,
          reservoirIncreaseAmount: step,
          reservoirIncreaseInterval: BOTTLENECK_STEP_MS,
          reservoirIncreaseMaximum: tokenLimit,
        }
      : { minTime: windowMs / limit };
    const store = {
      datastore: 'ioredis',
      Redis: require('ioredis'),
      clientOptions: { host: '127.0.0.1', port: new URL(redis).port },
    };
    const limiter = new Bottleneck({ id: 'vendor', ...store, ...pace });
    return (input, init) =>
      limiter.schedule({ weight: tokenLimit ? tokensOf(init.headers) : 1 }, () => fetch(input, init));
  },
};

async function keepCalling(limited, random) {
  for (;;) {
    const tokens = sizeAt(shares[0] + ((shares[1] - shares[0]) * random.below(1000)) / 1000);
    // A token takes 3 to 5 characters, so the body gives only a rough idea of the cost.
    const body = tokenLimit ? 'x'.repeat(Math.round(tokens * (3 + random.below(200) / 100))) : '';
    const response = await limited(`${url}/${seed}`, {
      method: 'POST',
      headers: new Headers({ 'x-tokens': tokens }),
      body,
    });
    await response.arrayBuffer();
  }
}

const limited = CONTENDERS[contender]();
process.on('disconnect', () => process.exit());
process.once('message', () => {
  const random = seeded(seed);
  for (let caller = 0; caller < CALLERS; caller++) keepCalling(limited, random);
});
process.send('ready');
