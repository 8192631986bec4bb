#!/usr/bin/env bash
# Usage: merge.sh RUNS REPORT
# Render every run in the folder RUNS as one report, and make it the job's summary.
set -euo pipefail
shopt -s nullglob

manifests=("${1:?usage: merge.sh RUNS REPORT}"/*/manifest.json)
report=${2:?usage: merge.sh RUNS REPORT}
limit=1000000 # GitHub drops a summary of more than 1 MiB

if ((${#manifests[@]} == 0)); then
    echo "merge: no machine left a run in $1" >&2
    exit 1
fi
bytelab report "${manifests[@]%/manifest.json}" --out "$report"

# A summary cannot show the report's image files.
sed '/^!\[/d' "$report/report.md" | {
    head --bytes "$limit"
    cat >/dev/null
} >>"${GITHUB_STEP_SUMMARY:-/dev/stdout}"
printf '\n\nThe whole report, with charts and flamegraphs, is in the artifact "report".\n' \
    >>"${GITHUB_STEP_SUMMARY:-/dev/stdout}"
