// Builds the native binary into native/, and the JavaScript, types and wasm into dist/.
//
//   --wasm       where rustup cannot add the wasm target, get a Rust that has it, rather than leave wasm out
//   --portable   on Linux, link against glibc 2.17; `npm pack` implies this and --wasm
//   --no-native  leave native/ as it is

const fs = require('node:fs');
const path = require('node:path');
const { fail, installPackages, output, root, run, runPackageBin, targetFolder } = require('./shell');
const { rustFor } = require('./toolchains');

const WASM_TARGET = 'wasm32-unknown-unknown';
const dist = path.join(root, 'dist');
const isPacking = ['pack', 'publish'].includes(process.env.npm_command);
const has = (flag) => process.argv.includes(flag);

function buildNative() {
  const args = ['build', '--platform', '--release', '--binary-only', '--output-dir', 'native'];
  const isGlibc = output('rustc', ['-vV']).includes('-linux-gnu');
  if (isGlibc && (isPacking || has('--portable'))) {
    // This downloads a gcc. package.json holds it at a version that registry mirrors have, and its
    // unpacker, @napi-rs/lzma, at the last one for Node 20.
    args.push('--use-napi-cross', '--target-dir', path.join(targetFolder, 'portable'));
  }
  // napi fetches that gcc with an `npm pack` of its own, which would inherit the flags of ours.
  const { npm_config_pack_destination, npm_config_dry_run, ...env } = process.env;
  runPackageBin('@napi-rs/cli', 'napi', args, { env });
}

function buildWasm() {
  const install = isPacking || has('--wasm');
  const env = rustFor(WASM_TARGET, { install });
  if (!env) {
    const remedy = `Run \`rustup target add ${WASM_TARGET}\` to get it.`;
    if (install) fail(`Rust has no wasm target. ${remedy}`);
    console.error(`Building without the wasm engine. ${remedy}`);
    return undefined;
  }
  // Its own folder, since this may be another compiler.
  const folder = path.join(targetFolder, 'wasm-engine');
  run('cargo', ['build', '--profile', 'wasm', '--target', WASM_TARGET, '--target-dir', folder], { env });
  return fs.readFileSync(path.join(folder, WASM_TARGET, 'wasm', 'sliding_limiter.wasm'));
}

function compileTypeScript(wasm) {
  fs.rmSync(dist, { recursive: true, force: true });
  runPackageBin('typescript', 'tsc', []);
  const base64 = JSON.stringify(wasm?.toString('base64'));
  fs.writeFileSync(path.join(dist, 'engine/wasm-bytes.js'), `exports.base64 = ${base64};\n`);
  const types = fs.readFileSync(path.join(dist, 'public.d.ts'), 'utf8');
  fs.writeFileSync(
    path.join(root, 'index.d.ts'),
    `// Made from lib/public.ts by \`npm run build\`.\n${types}`,
  );
  for (const entry of ['index', 'wasm']) {
    fs.writeFileSync(path.join(dist, `entries/${entry}.d.mts`), typesAsModule(types));
  }
}

/** The public types for `import`. TypeScript has no `export *` from a namespace, so this lists its members. */
function typesAsModule(types) {
  const names = new Set(Array.from(types.matchAll(/^ {4}export \w+ (\w+)/gm), ([, name]) => name));
  return `export { default, RateLimiter, ${[...names].join(', ')} } from '../public.js';\n`;
}

/** ES modules with no Node built-ins. The entries share a chunk, and so one class. */
function bundle(runtime, importsWasm) {
  const redirect = (build) => {
    build.onResolve({ filter: /wasm-bytes$/ }, () => ({ path: path.join(dist, 'engine/wasm-bytes.js') }));
    if (!importsWasm) return;
    build.onResolve({ filter: /wasm-module$/ }, () => ({
      path: path.join(root, 'lib/engine/wasm-module.workerd.ts'),
    }));
  };
  return require('esbuild').build({
    absWorkingDir: root,
    entryPoints: {
      wasm: 'lib/entries/wasm.mts',
      hono: 'lib/entries/hono-edge.ts',
      http: 'lib/entries/http.ts',
    },
    outdir: path.join(dist, runtime),
    outExtension: { '.js': '.mjs' },
    bundle: true,
    splitting: true,
    format: 'esm',
    target: 'es2022',
    external: ['*.wasm', 'ipaddr.js'],
    plugins: [{ name: 'wasm-engine', setup: redirect }],
  });
}

async function build() {
  if (!output('cargo', ['--version']))
    fail('Building sliding-limiter needs Rust 1.88 or later: https://rustup.rs');
  installPackages('.');
  if (!has('--no-native')) buildNative();
  const wasm = buildWasm();
  compileTypeScript(wasm);
  await Promise.all([bundle('browser', false), bundle('workerd', wasm !== undefined)]);
  if (wasm) fs.writeFileSync(path.join(dist, 'workerd/engine.wasm'), wasm);
}

build().catch(fail);
