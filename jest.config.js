module.exports = {
  testMatch: ['<rootDir>/__test__/**/*.test.js'],
  // The checks of installs and of platforms take minutes, and have commands of their own.
  testPathIgnorePatterns: ['/node_modules/', '<rootDir>/__test__/(package|platforms)/'],
  modulePathIgnorePatterns: ['<rootDir>/target/', '<rootDir>/.tools/'],
  setupFilesAfterEnv: ['<rootDir>/__test__/support/setup.js'],
  transform: {},
  testTimeout: 60_000,
  // The tests mostly wait for servers. Many more would starve those that time a failover.
  maxWorkers: 3,
};
