# shellcheck shell=bash disable=SC2154 # Nix passes a derivation's attributes as variables
# The stand-in's `cc`. The host's compiler finds every library of the host, and nixpkgs' finds only
# a derivation's inputs. A build.mk may do without a library in silence, so builder.sh is told.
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
exec gcc "$@"
