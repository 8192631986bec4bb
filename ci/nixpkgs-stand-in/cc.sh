# shellcheck shell=bash disable=SC2154 # tests/support/stand_in.py and Nix set the variables
# The stand-in's `cc`. It finds every library of the private system, and nixpkgs' finds only a
# derivation's inputs. A build.mk may do without a library in silence, so builder.sh is told.
for word; do
    case $word in
    -lc | -ldl | -lgcc* | -lm | -lpthread | -lrt | -lutil) continue ;;
    -l*) wanted=${word#-l} ;;
    -static | -static-pie) wanted=glibc-static ;;
    *) continue ;;
    esac
    if [[ " ${buildInputs:-} " != *"$wanted "* ]]; then
        echo "$word needs $wanted in buildInputs" >>"$TMPDIR/undeclared"
    fi
done
# As nixpkgs' does, it builds for a glibc and a loader that are not the host's.
exec "$compiler" --sysroot="$sysroot" -B"$sysroot/usr/lib/$(uname -m)-linux-gnu" \
    -Wno-unused-command-line-argument -Wl,--dynamic-linker="$loader",-rpath="$rpath" "$@"
