# On GitHub's own runners alone, so that a fork's pull request may run it.
name: Check

on:
  push:
    branches: [main]
  pull_request:

permissions: {}

concurrency:
  group: check-${{ github.ref }}
  cancel-in-progress: true

jobs:
  nix:
    name: The flake on ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@df4cb1c069e1874edd31b4311f1884172cec0e10 # v6.0.3
        with:
          persist-credentials: false
      - uses: cachix/install-nix-action@8aa03977d8d733052d78f4e008a241fd1dbf36b3 # v31.10.6
      - name: Let an ordinary user profile the kernel
        run: sudo sysctl kernel.perf_event_paranoid=1 kernel.kptr_restrict=0
      - run: nix flake check --print-build-logs
      - run: nix run .#bench-all -- --quick
      - run: nix build .#report
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: report-${{ matrix.runner }}
          path: result/
          if-no-files-found: error

  make:
    name: Without Nix
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@df4cb1c069e1874edd31b4311f1884172cec0e10 # v6.0.3
        with:
          persist-credentials: false
      # Under Ubuntu's defaults, the tests that need these would be skipped.
      - name: Let an ordinary user profile the kernel and make private mounts
        run: >-
          sudo sysctl kernel.perf_event_paranoid=1 kernel.kptr_restrict=0
          kernel.apparmor_restrict_unprivileged_userns=0
      - run: make test
      - run: make test-slow
      - run: make test-versions
