// What `npm run test:platforms` runs under each platform's Node, in an unpacked tarball.

const SUITES = [
  'platforms/*',
  '{limiter,bucket,quota,concurrency,overrides,prefetch,fetch}/contract',
  'waiting/wait',
  '{bucket,quota,concurrency}/outage',
  'redis/{faults,outage,fallback,lifecycle,transport,handover,tls,sentinel,cluster}',
];

const base = require('../../jest.config');

module.exports = {
  ...base,
  rootDir: '../..',
  testMatch: SUITES.map((suite) => `**/__test__/${suite}.test.js`),
  testPathIgnorePatterns: [],
  setupFiles: ['<rootDir>/__test__/platforms/launcher.js'],
  // Jest's workers would be started without the launcher.
  maxWorkers: 1,
};
