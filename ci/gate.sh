#!/usr/bin/env bash
# Usage: gate.sh BASE_REV [OPTION...]
# The regression gate on the commit that is checked out; its verdict becomes the job's summary.
# The OPTIONs go to `bytelab gate`.
set -euo pipefail

base=${1:?usage: gate.sh BASE_REV [OPTION...]}
status=0

verdict=$(bytelab gate "${@:2}" -- "$base" HEAD) || status=$?
printf '%s\n' "$verdict"
run=$(sed -n 's/^Run:  //p' <<<"$verdict")
if [[ ${GITHUB_STEP_SUMMARY:-} && $run ]]; then
    bytelab export --format summary -- "$run" >>"$GITHUB_STEP_SUMMARY"
fi
exit "$status"
