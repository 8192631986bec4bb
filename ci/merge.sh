#!/usr/bin/env bash
# Usage: merge.sh RUNS REPORT
# Render every run in the folder RUNS as one report, and make it the job's summary.
set -euo pipefail
shopt -s nullglob
# shellcheck source=ci/runs.sh
. "$(dirname "$0")/runs.sh"

find_runs "${1:?usage: merge.sh RUNS REPORT}"
report=${2:?usage: merge.sh RUNS REPORT}
limit=1000000 # GitHub drops a summary of more than 1 MiB

if ((${#runs[@]} == 0)); then
    echo "merge: no machine left a run in $1" >&2
    exit 1
fi
bytelab report "${runs[@]}" --out "$report"

# A summary cannot show the report's image files.
sed '/^!\[/d' "$report/report.md" | {
    head --bytes "$limit"
    cat >/dev/null
} >>"${GITHUB_STEP_SUMMARY:-/dev/stdout}"
printf '\n\nThe whole report, with charts and flamegraphs, is in the artifact "report".\n' \
    >>"${GITHUB_STEP_SUMMARY:-/dev/stdout}"
