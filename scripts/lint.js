const { installPackages, run, runPackageBin } = require('./shell');
const { rustFor } = require('./toolchains');

const WASM_TARGET = 'wasm32-unknown-unknown';
const DENY = ['--', '-D', 'warnings'];

installPackages('.');
run('cargo', ['fmt', '--check']);
run('cargo', ['clippy', '--all-targets', ...DENY]);
const env = rustFor(WASM_TARGET, { install: true });
run('cargo', ['clippy', '--target', WASM_TARGET, '--target-dir', 'target/wasm-engine', ...DENY], { env });
runPackageBin('@biomejs/biome', 'biome', ['ci', '--error-on-warnings']);
runPackageBin('typescript', 'tsc', ['--noEmit', '--strict']);
