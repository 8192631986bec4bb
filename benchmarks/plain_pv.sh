#!/usr/bin/env bash
# `pv >/dev/null`, with a record of its count and its time for the lab. The options change only
# what pv prints, and not how it moves the bytes.
set -euo pipefail
export LC_ALL=C
began=${EPOCHREALTIME/./}
bytes=$(pv --numeric --bytes --force --interval 600 2>&1 >/dev/null)
ended=${EPOCHREALTIME/./}
echo "{\"bytes\": ${bytes##*$'\n'}, \"ns\": $((ended - began))000}" >&"${BYTELAB_REPORT_FD:-2}"
