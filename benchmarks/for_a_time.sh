#!/usr/bin/env bash
# Usage: for_a_time.sh MILLISECONDS PROGRAM... Bounds a writer that would not stop by itself, so
# that its reader needs no limit. It fails if the program ends sooner.
ms=$1
shift
BYTELAB_REPORT_FD=2 timeout "${ms}e-3" "$@"
[[ $? == 124 ]]
