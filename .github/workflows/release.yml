# A tag such as v2.3.0 builds, tests and publishes. Started by hand, it stops short of publishing.
name: Release

on:
  push:
    tags: ['v*']
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  ci:
    uses: ./.github/workflows/ci.yml

  plan:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    outputs:
      targets: ${{ steps.matrix.outputs.targets }}
    steps:
      - uses: actions/checkout@v7
      - uses: ./.github/actions/setup
        with:
          java: 'false'
      - name: Check that the tag is the package's version
        if: github.event_name == 'push'
        run: test "$GITHUB_REF_NAME" = "v$(jq -r .version package.json)"
      - id: matrix
        run: node scripts/release/matrix.mjs >> "$GITHUB_OUTPUT"

  build:
    name: Build ${{ matrix.target.triple }}
    needs: plan
    runs-on: ${{ matrix.target.runner }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        target: ${{ fromJSON(needs.plan.outputs.targets) }}
    env:
      TARGET: ${{ matrix.target.triple }}
    steps:
      - uses: actions/checkout@v7
      - uses: ./.github/actions/setup
        with:
          java: 'false'
      - uses: dtolnay/rust-toolchain@stable
        with:
          targets: ${{ matrix.target.triple }}
      - if: matrix.target.platform == 'linux'
        run: pip install -r scripts/release/requirements.txt
      - run: node scripts/release/build.mjs "$TARGET"
      - uses: actions/upload-artifact@v7
        with:
          name: binary-${{ matrix.target.triple }}
          path: target/npm/binaries/*.node
          if-no-files-found: error
      - name: Upload the generated typings, which are the same for every target
        if: strategy.job-index == 0
        uses: actions/upload-artifact@v7
        with:
          name: binary-typings
          path: target/npm/binaries/binding.d.ts
          if-no-files-found: error

  pack:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v7
      - uses: ./.github/actions/setup
        with:
          java: 'false'
      - uses: actions/download-artifact@v8
        with:
          pattern: binary-*
          merge-multiple: true
          path: target/npm/binaries
      - run: node scripts/release/pack.mjs
      - uses: actions/upload-artifact@v7
        with:
          name: tarballs
          path: target/npm/tarballs
          if-no-files-found: error

  verify:
    name: Test ${{ matrix.target.triple }}, Node ${{ matrix.node }}
    needs: [plan, pack]
    runs-on: ${{ matrix.target.runner }}
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        target: ${{ fromJSON(needs.plan.outputs.targets) }}
        node: ['20', '24', '26']
    env:
      TARGET: ${{ matrix.target.triple }}
      ALPINE: node:${{ matrix.node }}-alpine
    steps:
      - uses: actions/checkout@v7
      - uses: ./.github/actions/setup
        with:
          node: ${{ matrix.node }}
      - uses: actions/download-artifact@v8
        with:
          name: tarballs
          path: target/npm/tarballs
      - if: matrix.target.libc != 'musl'
        run: node scripts/release/verify.mjs "$TARGET"
      - if: matrix.target.libc == 'musl'
        run: node scripts/release/verify.mjs "$TARGET" docker run --rm --network host --volume /tmp:/tmp "$ALPINE" node

  # It installs nothing and runs one script, since it holds the right to publish. npm knows this job by its workflow's
  # file name and its environment, so there is no token (CONTRIBUTING.md).
  publish:
    if: github.event_name == 'push'
    needs: [ci, verify]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    environment: npm
    concurrency: publish
    permissions:
      contents: read
      id-token: write
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      # Trusted publishing needs npm 11.5.1, which comes with Node 24.5 and later.
      - uses: actions/setup-node@v6
        with:
          node-version: '24'
      - uses: actions/download-artifact@v8
        with:
          name: tarballs
          path: target/npm/tarballs
      - run: node scripts/release/publish.mjs target/npm/tarballs
