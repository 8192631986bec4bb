# Builds one goal of the Makefile, with the Makefile's flags and no others.
pkgs:
{
  goal,
  sources,
  inputs ? { },
}:
pkgs.stdenv.mkDerivation (
  inputs
  // {
    name = "bytelab-${goal}";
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
