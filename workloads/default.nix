# One derivation a family, built by the Makefile with the Makefile's flags and no others.
{ pkgs }:
let
  inherit (pkgs) lib;

  namesIn =
    folder:
    builtins.filter (name: builtins.pathExists (folder + "/${name}/build.mk")) (
      builtins.attrNames (builtins.readDir folder)
    );
  names = namesIn ./. ++ namesIn ../tools;

  build =
    goal:
    pkgs.stdenv.mkDerivation {
      name = "bytelab-${goal}";
      src = import ../ci/source.nix [
        "Cargo.lock"
        "Cargo.toml"
        "Makefile"
        "tools"
        "workloads"
      ];
      cargoDeps = pkgs.rustPlatform.importCargoLock { lockFile = ../Cargo.lock; };
      nativeBuildInputs = [
        pkgs.cargo
        pkgs.rustc
        pkgs.rustPlatform.cargoSetupHook
      ];
      buildInputs = [
        pkgs.jemalloc
        pkgs.liburing
        pkgs.python3
      ];
      buildFlags = [ goal ];
      enableParallelBuilding = true;

      # Hardening would change the code that is measured, and perf needs the symbols.
      hardeningDisable = [ "all" ];
      dontStrip = true;

      installPhase = ''
        mkdir $out
        cp -r build/bin $out/bin
      '';
      meta.license = lib.licenses.mit;
    };

  families = lib.genAttrs names (name: build "workloads-${name}");
in
{
  inherit families;
  default = pkgs.symlinkJoin {
    name = "bytelab-workloads";
    paths = builtins.attrValues families;
  };
  full = build "workloads-full";
}
