# Builds one goal of the Makefile, with the Makefile's flags and no others.
pkgs:
{
  goal,
  sources,
  inputs ? { },
  name ? "bytelab-${goal}",
  stdenv ? pkgs.stdenv,
}:
stdenv.mkDerivation (
  inputs
  // {
    inherit name;
    src = import ./source.nix ([ "Makefile" ] ++ sources);
    buildFlags = [ goal ];
    enableParallelBuilding = true;

    # Hardening would change the code that is measured, and perf needs the symbols.
    hardeningDisable = [ "all" ];
    dontStrip = true;

    installPhase = ''
      mkdir $out
      cp -r build/bin $out/bin
    '';
    meta.license = pkgs.lib.licenses.mit;
  }
)
