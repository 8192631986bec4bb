# One derivation a family. `default` and `full` add the tools, as a folder for BYTELAB_BIN needs.
{ pkgs, tools }:
let
  names = builtins.filter (name: builtins.pathExists (./. + "/${name}/build.mk")) (
    builtins.attrNames (builtins.readDir ./.)
  );

  build =
    goal:
    import ../ci/make.nix pkgs {
      inherit goal;
      sources = [
        "Cargo.lock"
        "Cargo.toml"
        "workloads"
      ];
      inputs = {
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
      };
    };

  withTools =
    name: programs:
    pkgs.symlinkJoin {
      inherit name;
      paths = programs ++ [ tools ];
    };

  families = pkgs.lib.genAttrs names (name: build "workloads-${name}");
in
{
  inherit families;
  default = withTools "bytelab-workloads" (builtins.attrValues families);
  full = withTools "bytelab-workloads-full" [ (build "workloads-full") ];
}
