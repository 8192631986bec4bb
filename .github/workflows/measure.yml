# Measures every self-hosted machine, merges the runs into one report, and adds them to the history.
# That waits until the repository variable BYTELAB_RUNNERS is set; the tests on emulated machines do
# not. Never add a pull_request trigger: docs/runners.md.
name: Measure

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions: {}

concurrency:
  group: measure

jobs:
  machines:
    name: Emulated machines
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    # They are made of Debian's packages, and their root is the container's.
    container:
      image: debian:12
      options: --init # it reaps orphans, as a machine's first process would
    permissions:
      contents: read
    steps:
      # Without git the checkout would be a tarball, with no revision for a run to record.
      - run: apt-get update && apt-get install --yes --no-install-recommends ca-certificates git make
      - uses: actions/checkout@df4cb1c069e1874edd31b4311f1884172cec0e10 # v6.0.3
        with:
          persist-credentials: false
      - name: Trust the checkout, which belongs to the runner's user
        run: git config --system --add safe.directory "$GITHUB_WORKSPACE"
      - run: make test-kvm
      - if: ${{ !cancelled() }}
        run: make test-machines

  measure:
    name: Measure ${{ matrix.label }}
    if: vars.BYTELAB_RUNNERS != ''
    strategy:
      fail-fast: false
      matrix:
        label: ${{ fromJSON(vars.BYTELAB_RUNNERS || '["amd", "intel"]') }}
    runs-on: [self-hosted, bytelab, "${{ matrix.label }}"]
    timeout-minutes: 240
    permissions:
      contents: read
    env:
      LABEL: ${{ matrix.label }}
      KERNELS: ${{ vars.BYTELAB_KERNELS || 'stock quiet' }}
    steps:
      - uses: actions/checkout@df4cb1c069e1874edd31b4311f1884172cec0e10 # v6.0.3
        with:
          persist-credentials: false
      - run: nix shell .#bytelab --command ci/measure.sh "$RUNNER_TEMP/runs/$LABEL" "$KERNELS"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: runs-${{ matrix.label }}
          path: ${{ runner.temp }}/runs/
          if-no-files-found: error

  report:
    name: Merge the runs
    needs: measure
    # A machine that failed does not cost the others their report.
    if: ${{ !cancelled() && needs.measure.result != 'skipped' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      actions: read # for the runs that earlier nights kept
      contents: read
    steps:
      - uses: actions/checkout@df4cb1c069e1874edd31b4311f1884172cec0e10 # v6.0.3
        with:
          persist-credentials: false
      - uses: cachix/install-nix-action@8aa03977d8d733052d78f4e008a241fd1dbf36b3 # v31.10.6
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: runs-*
          merge-multiple: true
          path: ${{ runner.temp }}/runs
      - run: nix shell .#bytelab --command ci/merge.sh "$RUNNER_TEMP/runs" "$RUNNER_TEMP/report"
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: report
          path: ${{ runner.temp }}/report/
          if-no-files-found: error
      # The newest `kept-runs` of this branch in this repository; a fork's could hold anything.
      - name: Fetch the runs kept so far
        env:
          GH_TOKEN: ${{ github.token }}
          NEWEST: >-
            [.artifacts[] | select((.expired | not) and .workflow_run.head_branch == env.GITHUB_REF_NAME
            and .workflow_run.head_repository_id == .workflow_run.repository_id)]
            | max_by(.created_at) | .workflow_run.id // empty
        run: |
          id=$(gh api "repos/$GITHUB_REPOSITORY/actions/artifacts?name=kept-runs&per_page=100" --jq "$NEWEST")
          [ -z "$id" ] || gh run download "$id" --name kept-runs --dir "$RUNNER_TEMP/kept"
      - env:
          DAYS: ${{ vars.BYTELAB_KEEP_DAYS || 120 }}
        run: nix shell .#bytelab --command ci/history.sh "$RUNNER_TEMP/runs" "$RUNNER_TEMP/kept" "$RUNNER_TEMP/history" "$DAYS"
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: kept-runs
          path: ${{ runner.temp }}/kept/
          retention-days: 30 # each night's holds all the earlier ones
          if-no-files-found: error
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: history
          path: ${{ runner.temp }}/history/
          if-no-files-found: error
