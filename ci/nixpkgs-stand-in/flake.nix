{
  description = "For tests only: the little of nixpkgs that the lab uses, backed by the host's programs";

  outputs =
    _:
    let
      # Written by tests/ci/test_nix.py into its copy of this folder.
      host = builtins.fromJSON (builtins.readFile ./host.json);
      pkgs = import ./packages.nix host;
    in
    {
      inherit (pkgs) lib;
      legacyPackages.${host.system} = pkgs;
    };
}
