# A guest kernel, by the same steps and with the same two files as `bytelab kernel build`.
# Nothing here depends on a variant's name or boot options, so such variants share one build.
{
  lib,
  stdenv,
  bc,
  bison,
  elfutils,
  flex,
  perl,
  pkg-config,
  python3Minimal,
  zlib,
  zstd,
  # The nixpkgs kernel whose source to build, and the Kconfig options to build it with.
  base,
  options,
}:
stdenv.mkDerivation {
  pname = "bytelab-guest-kernel";
  inherit (base) version src;

  nativeBuildInputs = [
    bc
    bison
    flex
    perl
    pkg-config
    python3Minimal
    zstd
  ];
  buildInputs = [
    elfutils
    zlib
  ];

  hardeningDisable = [ "all" ];
  enableParallelBuilding = true;
  dontFixup = true;

  env = {
    ARCH = "x86_64";
    KBUILD_BUILD_USER = "bytelab";
    KBUILD_BUILD_HOST = "bytelab";
    KBUILD_BUILD_TIMESTAMP = "Thu Jan  1 00:00:00 UTC 1970";
    KBUILD_BUILD_VERSION = "1";
    KCONFIG_ALLCONFIG = builtins.toFile "wanted.config" (
      lib.concatLines (lib.mapAttrsToList (name: value: "${name}=${value}") options)
    );
  };

  postPatch = "patchShebangs scripts tools/objtool";

  # Kconfig drops an option whose dependencies are unmet, and still succeeds.
  configurePhase = ''
    runHook preConfigure
    make alldefconfig
    while IFS="=" read -r option wanted; do
      actual=$(sed -n "s/^$option=//p" .config)
      # From Linux 7.0, x86 offers lazy preemption in place of the voluntary kind.
      if [ "$option" = CONFIG_PREEMPT_VOLUNTARY ] && ! grep -qw "$option" .config; then
        actual=$(sed -n "s/^CONFIG_PREEMPT_LAZY=//p" .config)
      fi
      if [ "''${actual:-n}" != "$wanted" ]; then
        echo "the final configuration lost an option: $option is ''${actual:-n}, not $wanted" >&2
        exit 1
      fi
    done < "$KCONFIG_ALLCONFIG"
    runHook postConfigure
  '';

  buildFlags = [ "bzImage" ];

  installPhase = ''
    runHook preInstall
    install -D -m 444 arch/x86/boot/bzImage "$out/bzImage"
    install -m 444 .config "$out/config"
    runHook postInstall
  '';

  meta = {
    description = "Linux for bytelab's microVMs";
    license = lib.licenses.gpl2Only;
    platforms = [ "x86_64-linux" ];
  };
}
