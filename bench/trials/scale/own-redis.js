const { stopAll } = require('../../../__test__/support/cleanup');
const { startRedis } = require('../../../__test__/support/redis');

/** Gives a trial a server of its own. */
const withOwnRedis = (trial) => async (input) => {
  try {
    return await trial(await startRedis(), input);
  } finally {
    await stopAll();
  }
};

module.exports = { withOwnRedis };
