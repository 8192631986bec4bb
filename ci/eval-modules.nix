# A NixOS machine that uses both modules, for ci/eval-nix.sh. It gives the machine's derivation,
# after checking that the runner's service has no sandbox left.
{ nixpkgs }:
modules:
let
  lib = import "${nixpkgs}/lib";

  inherit
    (import "${nixpkgs}/nixos/lib/eval-config.nix" {
      system = "x86_64-linux";
      modules = builtins.attrValues modules ++ [
        {
          bytelab.labHost = {
            enable = true;
            isolatedCpus = [ 2 ];
          };
          bytelab.runner = {
            enable = true;
            url = "https://github.com/OWNER/bytelab";
            tokenFile = "/run/secrets/bytelab-runner";
            labels = [ "amd" ];
          };
          boot.loader.grub.enable = false;
          documentation.enable = false;
          fileSystems."/" = {
            device = "/dev/sda";
            fsType = "ext4";
          };
          system.stateVersion = lib.trivial.release;
        }
      ];
    })
    config
    ;

  sandbox = builtins.filter (
    line:
    builtins.match "(Private|Protect|Restrict|SystemCall|DeviceAllow|Lock|MemoryDeny|DynamicUser).*" line != null
    && builtins.match ".*=(false|default)" line == null
  ) (lib.splitString "\n" config.systemd.units."github-runner-bytelab.service".text);
in
assert lib.assertMsg (sandbox == [ ]) "the runner is still sandboxed: ${toString sandbox}";
config.system.build.toplevel.drvPath
