#!/usr/bin/env bash
# Usage: history.sh RUNS KEPT PAGE [DAYS]
# Add every run in the folder RUNS to the bundles in KEPT, drop those older than DAYS, and draw
# their history into PAGE and the job's summary.
set -euo pipefail
shopt -s nullglob
# shellcheck source=ci/runs.sh
. "$(dirname "$0")/runs.sh"

usage='usage: history.sh RUNS KEPT PAGE [DAYS]'
find_runs "${1:?$usage}"
kept=${2:?$usage} page=${3:?$usage} days=${4:-120}
now=$(date --utc +%F-%H%M%S)
oldest=$(date --utc --date "$days days ago" +%F)

mkdir -p "$kept"
for run in "${runs[@]}"; do
    bytelab bundle "$run" --out "$kept/$now-$(basename "$run" .tar.xz).tar.gz"
done
# An artifact does not keep its files' times, so a bundle's name carries its date.
for bundle in "$kept"/*.tar.gz; do
    [[ ${bundle##*/} > $oldest ]] || rm "$bundle"
done

found=$(bytelab history "$kept"/*.tar.gz --out "$page")
fence='```'
printf '\n## History\n\n%s\n%s\n%s\n\nIts page is in the artifact "history".\n' \
    "$fence" "$(sed -n '/^Page: /d; 1,200p' <<<"$found")" "$fence" >>"${GITHUB_STEP_SUMMARY:-/dev/stdout}"
