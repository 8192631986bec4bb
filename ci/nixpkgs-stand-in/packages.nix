# A build sees the programs of its declared inputs and no others, so a forgotten one fails.
host:
let
  lib = rec {
    genAttrs =
      names: value:
      builtins.listToAttrs (
        map (name: {
          inherit name;
          value = value name;
        }) names
      );
    makeBinPath = packages: builtins.concatStringsSep ":" (map (package: "${package}/bin") packages);
    licenses = genAttrs [ "mit" ] (name: name);
    filterAttrs =
      keep: set:
      builtins.removeAttrs set (builtins.filter (name: !keep name set.${name}) (builtins.attrNames set));
    getAttrFromPath = path: set: builtins.foldl' (outer: name: outer.${name}) set path;
    getLib = package: package;
    mapAttrs' = pair: set: builtins.listToAttrs (builtins.attrValues (builtins.mapAttrs pair set));
    nameValuePair = name: value: { inherit name value; };
    optional = condition: value: if condition then [ value ] else [ ];
    splitString = mark: text: builtins.filter builtins.isString (builtins.split "[${mark}]" text);
    # The kernels are never built from the stand-in.
    optionalAttrs = condition: attributes: if condition then attributes else { };
  };

  # A package is a folder that tests/support/stand_in.py has made in the store.
  hosted = lib.genAttrs host.packages (name: "${host.folder}/${name}");

  mkDerivation =
    attributes:
    derivation (
      builtins.removeAttrs attributes [ "meta" ]
      // {
        inherit (host) system;
        builder = "${hosted.bash}/bin/bash";
        args = [ ./builder.sh ];
        PATH = lib.makeBinPath (
          attributes.nativeBuildInputs or [ ]
          ++ [
            hosted.bash
            hosted.coreutils
            hosted.stdenv
          ]
        );
      }
      // host.environment
    );

  # As in nixpkgs, a stdenv names its compiler in CC.
  stdenvWith = package: CC: libc: {
    mkDerivation =
      attributes:
      mkDerivation (
        attributes
        // {
          inherit CC;
          nativeBuildInputs = [ package ];
        }
      );
    hostPlatform = { inherit libc; };
  };

  allocator = name: {
    outPath = hosted.${name};
    version = "0-hosted";
  };

  runCommand =
    name: attributes: buildCommand:
    mkDerivation (attributes // { inherit name buildCommand; });

  buildPythonPackage =
    package:
    runCommand package.pname
      {
        inherit (package) src;
        dontPatchShebangs = package.dontPatchShebangs or false;
        buildInputs = [ hosted.python3 ];
      }
      ''
        cd "$src"
        PYTHONPATH="${host.sitePackages}" "${host.python}" -m hatchling build --target wheel --directory "$TMPDIR"
        "${host.python}" -m zipfile --extract "$TMPDIR"/*.whl "$out"
        # zipfile drops the modes that a wheel's installer keeps.
        find ci kernels tools workloads -type f -perm -0100 -exec chmod -f +x "$out/bytelab/source/{}" \;
        fixupPhase
      '';

  # Third-party modules come from one folder, which has nixpkgs' versions. As in nixpkgs,
  # a program's wrapper puts a bare Python first on PATH and turns off the user's own modules.
  withPackages =
    choose:
    runCommand "python-env" { } ''
      ${hosted.python3}/bin/python3 -m venv --without-pip "$out"
      site=$(echo "$out"/lib/python*/site-packages)
      printf '%s\n' ${toString (choose { })} "${host.libraries}" >"$site/inputs.pth"
      printf '#!%s\nfrom bytelab.cli import main\nmain()\n' "$out/bin/python" >"$out/bin/.bytelab-wrapped"
      chmod +x "$out/bin/.bytelab-wrapped"
      makeWrapper "$out/bin/.bytelab-wrapped" "$out/bin/bytelab" \
        --prefix PATH : ${hosted.python3}/bin \
        --set PYTHONNOUSERSITE true \
        --set NIX_PYTHONPREFIX "$out"
    '';
in
hosted
// {
  inherit lib runCommand;

  stdenv = {
    inherit mkDerivation;
    hostPlatform.isx86_64 = false;
  };

  clangStdenv = stdenvWith hosted.clang "clang" "glibc";
  pkgsMusl.stdenv = stdenvWith hosted.musl "musl-gcc" "musl";
  jemalloc = allocator "jemalloc";
  mimalloc = allocator "mimalloc";

  # Crates come from the host's cargo cache; builder.sh has the functions of the two hooks.
  rustPlatform = {
    importCargoLock = { lockFile }: lockFile;
    cargoSetupHook = hosted.stdenv;
  };
  installShellFiles = hosted.stdenv;
  makeWrapper = hosted.stdenv;

  python3 = {
    inherit withPackages;
    outPath = hosted.python3;
    pkgs = { inherit buildPythonPackage; };
  };

  # As in nixpkgs, each file is a link into the first package that has it.
  symlinkJoin =
    { name, paths }:
    runCommand name { inherit paths; } ''
      for path in $paths; do cp -R --symbolic-link --no-clobber --no-preserve=mode "$path/." "$out"; done
    '';

  writeShellScript =
    name: text:
    runCommand name { inherit text; } ''
      printf '#!%s\n%s' "$BASH" "$text" >"$out"
      chmod +x "$out"
    '';
}
