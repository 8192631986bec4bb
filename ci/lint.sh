#!/usr/bin/env bash
# Usage: lint.sh [python|c|rust|shell|nix|workflows]...
# Run the static checks, all of them by default, and name every one that failed at the end.
set -euo pipefail
cd "$(dirname "$0")/.."

failed=()
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

check() {
    echo "lint: $1" >&2
    "${@:2}" || failed+=("$1")
}

# The project's files, whether or not this is a git checkout.
sources() {
    find . -regex './\(\.git\|\.venv\|build\|dist\|target\|results\)' -prune -o -type f \( "$@" \) -print0
}

# on_files 'COMMAND' FIND-TEST...
on_files() {
    local command
    read -ra command <<<"$1"
    sources "${@:2}" | xargs --null "${command[@]}"
}

shell_files() {
    sources -name '*.sh' -o -executable |
        xargs --null grep --null --files-with-matches -E '^(#!.*\b(ba)?sh\b|# shellcheck shell=)' |
        xargs --null shellcheck --external-sources
}

compile() { make --silent BUILD="$scratch/$1" CC="$1" CFLAGS='-O2 -Werror' workloads-c tools; }

(($#)) || set -- python c rust shell nix workflows
for language; do
    case $language in
    python)
        check 'ruff check' ruff check --quiet
        check 'ruff format' ruff format --check --quiet
        check mypy mypy
        check import-linter lint-imports
        ;;
    c)
        check clang-format on_files 'clang-format --dry-run --Werror' -name '*.[ch]'
        check 'compiler warnings' compile "${CC:-cc}"
        ;;
    rust)
        check rustfmt cargo fmt --all --check
        check clippy cargo clippy --quiet --locked --workspace --all-targets \
            --target-dir build/clippy -- --deny warnings
        ;;
    shell) check shellcheck shell_files ;;
    nix)
        check statix on_files '-n 1 statix check' -name '*.nix'
        check deadnix on_files 'deadnix --fail' -name '*.nix'
        ;;
    workflows)
        check actionlint actionlint -config-file .github/actionlint.yaml .github/workflows/*.yml
        check zizmor zizmor --quiet --offline .github/workflows
        ;;
    *)
        echo "lint: no checks for '$language'; choose python, c, rust, shell, nix or workflows" >&2
        exit 2
        ;;
    esac
done

if ((${#failed[@]})); then
    printf 'lint: FAILED: %s\n' "${failed[@]}" >&2
    exit 1
fi
