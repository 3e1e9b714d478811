// Installs, builds, and runs the Rust and Jest tests. With arguments, it passes them to Jest alone.

const { run, runPackageBin } = require('./shell');
const { provideOpenssl, provideRedis, provideTwemproxy } = require('./toolchains');

const jestArgs = process.argv.slice(2);

run(process.execPath, ['scripts/build.js', '--wasm']);
provideRedis();
provideTwemproxy();
provideOpenssl();
if (jestArgs.length === 0) run('cargo', ['test'], { stdio: 'inherit' });
runPackageBin('jest', 'jest', jestArgs, { stdio: 'inherit' });
