// An app whose limiter is made at import, tested in each runner with a setup file.

const fs = require('node:fs');
const path = require('node:path');
const { run } = require('../support/processes');
const { root, tempFolder } = require('../support/util');

const bin = (name) => path.join(root, 'node_modules/.bin', name);
const TESTS = `for (const title of ['first', 'second']) {
  test(title, async () => {
    const decisions = [await limiter.consume('a'), await limiter.consume('a')];
    assert.equal(decisions.map(({ allowed, degraded }) => [allowed, degraded]).join(), 'true,false,false,false');
  });
}`;

const asModules = (runner) => ({
  'setup.mjs': `import { beforeEach } from '${runner}';
    import { resetAll, useMemory } from 'sliding-limiter/testing';
    useMemory();
    beforeEach(resetAll);`,
  'app.test.mjs': `import assert from 'node:assert';
    import { test } from '${runner}';
    import RateLimiter from 'sliding-limiter';
    const limiter = new RateLimiter(1, 60);
    ${TESTS}`,
});

test.each([
  [
    'Jest',
    {
      'package.json': JSON.stringify({ jest: { setupFilesAfterEnv: ['./setup.js'], transform: {} } }),
      'setup.js': `const { useMemory, resetAll } = require('sliding-limiter/testing');
        useMemory();
        beforeEach(resetAll);`,
      'app.test.js': `const assert = require('node:assert');
        const limiter = new (require('sliding-limiter'))(1, 60);
        ${TESTS}`,
    },
    [bin('jest'), '--detectOpenHandles'],
    /Tests: +2 passed, 2 total/,
  ],
  [
    'Vitest',
    {
      ...asModules('vitest'),
      'vitest.config.mjs': "export default { test: { setupFiles: ['./setup.mjs'] } };",
    },
    [bin('vitest'), 'run'],
    /Tests +2 passed/,
  ],
  ['node:test', asModules('node:test'), ['--import', './setup.mjs', '--test', 'app.test.mjs'], /pass 2\n/],
])('%s', async (_, files, args, passed) => {
  const cwd = tempFolder();
  fs.mkdirSync(path.join(cwd, 'node_modules'));
  fs.symlinkSync(root, path.join(cwd, 'node_modules/sliding-limiter'));
  fs.symlinkSync(path.join(root, 'node_modules/vitest'), path.join(cwd, 'node_modules/vitest'));
  for (const [name, text] of Object.entries(files)) fs.writeFileSync(path.join(cwd, name), text);
  const { stdout, stderr } = await run(process.execPath, args, {
    cwd,
    env: { NO_COLOR: '1', FORCE_COLOR: '0' },
  });
  expect(stdout + stderr).toMatch(passed);
});
