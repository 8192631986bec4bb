{
  description = "For tests only: the little of nixpkgs that the lab uses, backed by Debian's programs";

  outputs =
    _:
    let
      # Written by tests/support/stand_in.py into its copy of this folder.
      host = builtins.fromJSON (builtins.readFile ./host.json);
      pkgs = import ./packages.nix host;
    in
    {
      inherit (pkgs) lib;
      legacyPackages.${host.system} = pkgs;
    };
}
