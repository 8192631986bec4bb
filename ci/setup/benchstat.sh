#!/usr/bin/env bash
# Go's benchstat, which one test feeds with `bytelab export --format benchstat`.
# shellcheck source=ci/setup/common.sh
. "$(dirname "$0")/common.sh"

version=v0.0.0-20260929162123-406019bb8b68

build() {
    say "building benchstat $version into $1"
    GOBIN=$1 go install "golang.org/x/perf/cmd/benchstat@$version"
}

have benchstat && exit
if ! have go || ! at_least "$(go env GOVERSION)" go1.21; then
    say "no Go 1.21 or later to build benchstat with: the test that runs it will skip"
    exit
fi
folder=$(cached "benchstat-$version" build)
expose "$folder/benchstat"
