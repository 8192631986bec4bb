# Fails on a confirmed slowdown of a pushed commit, on each self-hosted machine. It queues nothing
# until BYTELAB_RUNNERS is set. Never add a pull_request trigger: docs/runners.md.
name: Gate

on:
  push:
    branches: [main]
  workflow_dispatch:
    inputs:
      base:
        description: The revision to compare with
        default: origin/main
        required: true

permissions: {}

concurrency:
  group: gate-${{ github.sha }}

jobs:
  gate:
    name: Gate on ${{ matrix.label }}
    # A branch's first push has nothing before it to compare with.
    if: vars.BYTELAB_RUNNERS != '' && !github.event.created
    strategy:
      fail-fast: false
      matrix:
        label: ${{ fromJSON(vars.BYTELAB_RUNNERS || '["amd", "intel"]') }}
    runs-on: [self-hosted, bytelab, "${{ matrix.label }}"]
    timeout-minutes: 90
    permissions:
      contents: read
    env:
      BASE: ${{ inputs.base || github.event.before }}
    steps:
      - uses: actions/checkout@df4cb1c069e1874edd31b4311f1884172cec0e10 # v6.0.3
        with:
          fetch-depth: 0
          persist-credentials: false
      - run: nix develop --command ci/gate.sh "$BASE"
