# `environment-NAME` for each built-in environment that takes something from nixpkgs. The runner
# builds one when it is asked for, so none is in the closure of the lab itself.
{ pkgs }:
let
  inherit (pkgs) lib;
  inherit (builtins.fromTOML (builtins.readFile ./environments.toml)) environment;

  # lib/ has each preload under the name that environments.toml gives it.
  preloads =
    name: spec: package:
    pkgs.runCommand name { } ''
      mkdir -p $out/lib
      for library in ${toString spec.preload}; do
        test -e ${lib.getLib package}/lib/$library
        ln -s ${lib.getLib package}/lib/$library $out/lib
      done
      echo ${package.version} >$out/version
    '';

  # bin/ has the C workloads and their flags.
  rebuilt =
    name: spec: stdenv:
    import ../ci/make.nix pkgs {
      inherit name stdenv;
      goal = "workloads-c";
      sources = [ "workloads" ];
      inputs = {
        CFLAGS = "-O2 -g ${spec.cflags or ""}";
        # pkgs.liburing is linked with glibc. On another libc, io_uring's cells are skipped.
        buildInputs = lib.optional (stdenv.hostPlatform.libc == "glibc") pkgs.liburing;
      };
    };

  output =
    name: spec:
    lib.nameValuePair "environment-${name}" (
      (if spec ? preload then preloads else rebuilt) "bytelab-environment-${name}" spec (
        lib.getAttrFromPath (lib.splitString "." spec.nix) pkgs
      )
    );
in
lib.mapAttrs' output (lib.filterAttrs (_: spec: spec ? nix) environment)
