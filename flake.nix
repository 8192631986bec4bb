{
  description = "A reproducible benchmark lab for how fast Linux moves bytes";

  inputs.nixpkgs.url = "github:NixOS/nixpkgs/nixos-26.05";

  outputs =
    { self, nixpkgs }:
    let
      perSystem =
        outputs:
        nixpkgs.lib.genAttrs [ "x86_64-linux" "aarch64-linux" ] (
          system: outputs nixpkgs.legacyPackages.${system} (labFor nixpkgs.legacyPackages.${system})
        );

      labFor = pkgs: rec {
        tools = import ./tools { inherit pkgs; };
        workloads = import ./workloads { inherit pkgs tools; };
        runner = import ./runner {
          inherit pkgs workloads;
          revision = self.rev or self.dirtyRev or "";
        };
        report = import ./analysis/report.nix { inherit pkgs runner; };
      };
    in
    {
      packages = perSystem (
        pkgs: lab:
        lab.workloads.families
        // import ./environments { inherit pkgs; }
        // import ./kernels { inherit pkgs lab; }
        // {
          inherit (lab) report tools;
          inherit (lab.runner) bytelab bytelab-full;
          default = lab.runner.bytelab;
          workloads = lab.workloads.default;
          workloads-full = lab.workloads.full;
        }
      );

      apps = perSystem (
        pkgs: lab: {
          default = {
            type = "app";
            program = "${lab.runner.bytelab}/bin/bytelab";
            meta.description = "The lab's command line";
          };
          bench-all = {
            type = "app";
            program = "${pkgs.writeShellScript "bench-all" ''
              exec ${lab.runner.bytelab}/bin/bytelab bench-all "$@"
            ''}";
            meta.description = "Measure this machine and render a report";
          };
        }
      );

      checks = perSystem (pkgs: lab: import ./ci/checks.nix { inherit pkgs lab; });

      devShells = perSystem (pkgs: lab: { default = import ./ci/shell.nix { inherit pkgs lab; }; });

      nixosModules = {
        lab-host = ./kernels/lab-host.nix;
        runner = ./ci/runner.nix;
      };
    };
}
