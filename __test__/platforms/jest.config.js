// What `npm run test:platforms` runs under each platform's Node, in an unpacked tarball.

const CORE = [
  'platforms/*',
  '{limiter,bucket,quota,concurrency}/contract',
  'redis/{faults,outage,lifecycle,transport,handover,tls,sentinel}',
];
/** An emulator is too slow for some of these. */
const MORE = [
  '{overrides,prefetch,fetch}/contract',
  'waiting/wait',
  '{bucket,quota,concurrency}/outage',
  'redis/{fallback,cluster}',
];

module.exports = {
  ...require('../../jest.config'),
  rootDir: '../..',
  testMatch: [...CORE, ...(process.env.TEST_EMULATED ? [] : MORE)].map(
    (suite) => `**/__test__/${suite}.test.js`,
  ),
  testPathIgnorePatterns: [],
  // Several platforms run at once.
  maxWorkers: 1,
};
