# shellcheck shell=bash
# find_runs FOLDER sets the array `runs` to the run directories in FOLDER, and the compressed runs
# that are not unpacked too. It needs nullglob.
find_runs() {
    local archive
    runs=("$1"/*/manifest.json)
    runs=("${runs[@]%/manifest.json}")
    for archive in "$1"/*.tar.xz; do
        [[ -f ${archive%.tar.xz}/manifest.json ]] || runs+=("$archive")
    done
}
