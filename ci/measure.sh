#!/usr/bin/env bash
# Usage: measure.sh PREFIX ['KERNEL...' [OPTION...]]
# One machine's share of the nightly measurement: bench-all on the host into PREFIX-host, then on
# the kernel variants ("none" for none) into PREFIX-kernels. The OPTIONs go to both.
set -euo pipefail

prefix=${1:?usage: measure.sh PREFIX [\'KERNEL...\' [OPTION...]]}
read -ra kernels <<<"${2:-none}"
status=0

bytelab doctor || true # for the log: a noisy machine is still measured
bytelab bench-all --out "$prefix-host" "${@:3}" || status=$?
if [[ ${kernels[*]} != none ]]; then
    bytelab bench-all --out "$prefix-kernels" "${kernels[@]/#/--kernel=}" "${@:3}" || status=$?
fi
exit "$status"
