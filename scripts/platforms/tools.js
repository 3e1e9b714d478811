// The compilers and the foreign Nodes that `test:platforms` needs. Each is fetched once, into .tools.

const fs = require('node:fs');
const path = require('node:path');
const { fail, output, requireFromCondaForge, run, toolFolder, withPath } = require('../shell');
const { CONDA_RUST, unpackFromApt } = require('../toolchains');

/** conda-forge has no standard library for musl or MinGW, so those are built from `rust-src`. */
const RUST_PACKAGES = [
  'rust',
  'rust-src',
  'rust-std-aarch64-unknown-linux-gnu',
  'rust-std-aarch64-apple-darwin',
  'rust-std-x86_64-apple-darwin',
];

/** The files of a PyPI package, as built for `platform` or else for this machine. */
function fromPypi(name, spec, platform) {
  return toolFolder(name, (folder) => {
    const python = path.join(requireFromCondaForge('pip', ['python=3.12', 'pip']), 'python');
    const wheel = ['--only-binary=:all:', ...(platform ? ['--platform', platform] : [])];
    run(python, [
      '-m',
      'pip',
      'install',
      '-q',
      '--root-user-action=ignore',
      '--no-deps',
      '--target',
      folder,
      ...wheel,
      spec,
    ]);
  });
}

function unpackTarball(file, folder) {
  fs.mkdirSync(folder, { recursive: true });
  // From stdin, since GNU tar takes a Windows drive for a host.
  run('tar', ['-xzf', '-', '--strip-components=1'], {
    cwd: folder,
    input: fs.readFileSync(file),
    stdio: ['pipe', 2, 2],
  });
}

/** The files of an npm package, whichever platform it is for. */
function fromNpm(spec) {
  return toolFolder(spec, (folder) => {
    fs.mkdirSync(folder, { recursive: true });
    const name =
      output('npm', ['pack', '--silent', spec], { cwd: folder }) ?? fail(`Could not fetch ${spec}`);
    unpackTarball(path.join(folder, name), folder);
    fs.rmSync(path.join(folder, name));
  });
}

/** The files of a package of Debian 13. apt gets lists of its own, so the system's stay as they are. */
function fromDebian13(name, architecture) {
  return toolFolder(`${name}-${architecture}`, (cwd) => {
    fs.mkdirSync(path.join(cwd, 'lists/partial'), { recursive: true });
    const mirror = process.env.DEBIAN_MIRROR ?? systemMirror();
    const signer = 'signed-by=/usr/share/keyrings/debian-archive-keyring.gpg';
    fs.writeFileSync(path.join(cwd, 'sources.list'), `deb [${signer}] ${mirror} trixie main\n`);
    const settings = [
      `APT::Architecture=${architecture}`,
      `Dir::Etc::SourceList=${cwd}/sources.list`,
      'Dir::Etc::SourceParts=-',
      `Dir::State::Lists=${cwd}/lists`,
      'Dir::State::status=/dev/null',
      `Dir::Cache=${cwd}/lists`,
    ].flatMap((setting) => ['-o', setting]);
    run('apt-get', ['-qq', ...settings, 'update']);
    if (!unpackFromApt(name, cwd, settings)) fail(`Could not fetch ${name} of Debian 13.`);
    fs.rmSync(path.join(cwd, 'lists'), { recursive: true });
  });
}

function systemMirror() {
  const args = ['indextargets', '--format', '$(REPO_URI)', 'Label: Debian'];
  return (
    output('apt-get', args)?.split('\n')[0] ||
    fail('This is not Debian. Set DEBIAN_MIRROR to the URL of a mirror.')
  );
}

/** An environment with a Rust for every target, and zig as its C compiler and linker. */
function crossCompiling() {
  const rust = requireFromCondaForge('cross', [
    ...RUST_PACKAGES.map((name) => `${name}=${CONDA_RUST}`),
    'zig=0.15.2',
  ]);
  return withPath(rust, path.join(fromPypi('cargo-zigbuild', 'cargo-zigbuild==0.23.4'), 'bin'));
}

module.exports = { crossCompiling, fromDebian13, fromNpm, fromPypi, unpackTarball };
