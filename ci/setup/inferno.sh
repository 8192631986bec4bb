#!/usr/bin/env bash
# inferno folds stacks and draws flamegraphs. Debian does not package it, so cargo builds it.
# shellcheck source=ci/setup/common.sh
. "$(dirname "$0")/common.sh"

version=0.12.8

build() {
    say "building inferno $version into $1"
    cargo install --quiet --locked --version "$version" --root "$1" inferno \
        --bin inferno-collapse-perf --bin inferno-flamegraph --bin inferno-diff-folded
}

have inferno-flamegraph && exit
folder=$(cached "inferno-$version" build)
expose "$folder"/bin/*
