# Builds every platform's binary into one tarball, and tests that on each. A tag such as v1.2.3 publishes it.
# docs/development.md has the steps of a release, and of the first one.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/test.yml

  binary:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, target: x86_64-unknown-linux-gnu, flags: --use-napi-cross }
          - { os: ubuntu-latest, target: aarch64-unknown-linux-gnu, glibc: ".2.17", flags: --cross-compile }
          - { os: ubuntu-latest, target: x86_64-unknown-linux-musl, flags: --cross-compile }
          - { os: ubuntu-latest, target: aarch64-unknown-linux-musl, flags: --cross-compile }
          - { os: macos-latest, target: x86_64-apple-darwin }
          - { os: macos-latest, target: aarch64-apple-darwin }
          - { os: windows-latest, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.os }}
    defaults:
      run: { shell: bash }
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with: { node-version: 22 }
      - uses: dtolnay/rust-toolchain@stable
        with:
          targets: ${{ matrix.target }}
      - if: matrix.flags == '--cross-compile'
        uses: mlugg/setup-zig@v2
        with: { version: 0.15.2 }
      - if: matrix.flags == '--cross-compile'
        uses: taiki-e/install-action@v2
        with: { tool: cargo-zigbuild@0.23.4 }
      - run: npm ci --ignore-scripts
      - run: npx napi build --platform --release --binary-only --output-dir native --target ${{ matrix.target }}${{ matrix.glibc }} ${{ matrix.flags }}
      - if: runner.os == 'Windows'
        name: Check that it needs no C runtime beside it
        run: test "$(grep -c -i -a vcruntime140 native/*.node)" = 0
      - uses: actions/upload-artifact@v4
        with:
          name: binary-${{ matrix.target }}
          path: native/*.node
          if-no-files-found: error

  package:
    needs: binary
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with: { node-version: 24 }
      - uses: actions/download-artifact@v5
        with: { pattern: binary-*, path: native, merge-multiple: true }
      - run: node scripts/build.js --no-native --wasm
      - run: node scripts/prepare-script.js remove
      # npm refuses provenance unless this names the repository that made the tarball.
      - run: npm pkg set repository.type=git "repository.url=git+$GITHUB_SERVER_URL/$GITHUB_REPOSITORY.git"
      - if: github.ref_type == 'tag'
        name: Check that the tag is the version
        run: test "$GITHUB_REF_NAME" = "v$(node -p 'require("./package.json").version')"
      - run: npm pack --ignore-scripts
      - uses: actions/upload-artifact@v4
        with: { name: tarball, path: "*.tgz", if-no-files-found: error }

  platform:
    needs: package
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, macos-15-intel, windows-latest]
        node: [20, 22, 24]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    defaults:
      run: { shell: bash }
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with: { node-version: "${{ matrix.node }}" }
      # Redis runs in WSL. Its first version shares Windows' loopback.
      - if: runner.os == 'Windows'
        uses: Vampire/setup-wsl@v6
        with:
          distribution: Debian-12
          wsl-version: 1
          additional-packages: nodejs openssl redis-server
      - uses: actions/download-artifact@v5
        with: { name: tarball }
      - run: node scripts/test-platforms.js here --tarball ./*.tgz

  alpine:
    needs: package
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with: { name: tarball }
      - run: >
          docker run --rm --volume "$PWD:/checkout" --workdir /checkout node:22-alpine
          sh -c 'apk add openssl redis tar && node scripts/test-platforms.js here --tarball ./*.tgz'

  publish:
    if: github.ref_type == 'tag'
    needs: [test, platform, alpine]
    runs-on: ubuntu-latest
    permissions:
      id-token: write
    steps:
      # Trusted publishing needs no token, but npm 11.5.1 or later, which Node 24 has.
      - uses: actions/setup-node@v5
        with: { node-version: 24 }
      - uses: actions/download-artifact@v5
        with: { name: tarball }
      - run: npm publish ./*.tgz --provenance
