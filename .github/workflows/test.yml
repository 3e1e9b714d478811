name: Test

on:
  # The release workflow calls this one for a tag.
  push:
    branches: ["**"]
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        node: [20, 22, 24]
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with: { node-version: "${{ matrix.node }}" }
      - uses: mamba-org/setup-micromamba@v2
      - run: bash .ci/run
