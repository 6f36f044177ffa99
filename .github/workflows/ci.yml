name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  lint:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v7
      - uses: ./.github/actions/setup
        with:
          java: 'false'
      # The type check reads the typings that this generates.
      - run: npm run build:native
      - run: npm run lint
      - run: npm run typecheck

  test:
    name: ${{ matrix.os }}, Node ${{ matrix.node }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15, windows-2025]
        node: ['20', '22', '24', '26']
    env:
      # Only the Linux runners can run Linux containers.
      KAFKA_RUNTIME: ${{ startsWith(matrix.os, 'ubuntu') && 'docker' || 'java' }}
    steps:
      - uses: actions/checkout@v7
      - uses: ./.github/actions/setup
        with:
          node: ${{ matrix.node }}
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo DEBIAN_FRONTEND=noninteractive apt-get install --yes kcat krb5-kdc krb5-admin-server krb5-user libkrb5-dev
      - run: npm test
      - name: dd-trace 6, which does not run on Node 20
        if: runner.os == 'Linux' && matrix.node != '20'
        working-directory: __test__/ecosystem
        run: npm install --no-save --ignore-scripts dd-trace@6 && npx ava tracers.test.mjs --match 'dd-trace*'

  runtimes:
    name: Packed tarballs on Node 26, Bun 1.5 and Deno 2.9
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    env:
      KAFKA_RUNTIME: docker
      TARGET: x86_64-unknown-linux-gnu
    steps:
      - uses: actions/checkout@v7
      - uses: ./.github/actions/setup
        with:
          node: '26'
      - uses: oven-sh/setup-bun@v2
        with:
          bun-version: 1.5.x
      - uses: denoland/setup-deno@v2
        with:
          deno-version: 2.9.x
      - run: pip install -r scripts/release/requirements.txt
      - run: node scripts/release/build.mjs "$TARGET"
      - run: node scripts/release/pack.mjs "$TARGET"
      - run: node scripts/release/verify.mjs "$TARGET"
      - run: node scripts/release/verify.mjs "$TARGET" bun
      - run: node scripts/release/verify.mjs "$TARGET" deno run --allow-ffi --allow-read --allow-env --allow-net
