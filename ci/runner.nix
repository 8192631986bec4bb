# nixosModules.runner: a GitHub Actions runner for .github/workflows/measure.yml (docs/runners.md).
{ config, lib, ... }:
let
  cfg = config.bytelab.runner;
  user = "bytelab-runner";
  home = "/var/lib/${user}";

  # The stock service's sandbox hides /dev/kvm and kernel symbols, and forbids the namespaces that
  # VMs use. Many of these switches also bring in a seccomp filter, which taxes every system call
  # that is measured, so none may stay.
  noSandbox =
    lib.genAttrs [
      "NoNewPrivileges"
      "PrivateDevices"
      "PrivateMounts"
      "PrivateTmp"
      "PrivateUsers"
      "ProtectClock"
      "ProtectControlGroups"
      "ProtectHome"
      "ProtectHostname"
      "ProtectKernelLogs"
      "ProtectKernelModules"
      "ProtectKernelTunables"
      "ProtectSystem"
      "RestrictNamespaces"
      "RestrictRealtime"
      "RestrictSUIDSGID"
    ] (_: false)
    // lib.genAttrs [ "DeviceAllow" "RestrictAddressFamilies" "SystemCallFilter" ] (_: lib.mkForce [ ])
    // {
      ProtectProc = "default";
    };
in
{
  options.bytelab.runner = {
    enable = lib.mkEnableOption "a GitHub Actions runner for bytelab's measurements";

    url = lib.mkOption {
      type = lib.types.str;
      example = "https://github.com/OWNER/bytelab";
      description = "The repository that the runner takes jobs from.";
    };

    tokenFile = lib.mkOption {
      type = lib.types.strMatching "/.*";
      example = "/run/secrets/bytelab-runner";
      description = ''
        The file with the token that registers the runner. It is a string, as a Nix path would
        copy the token into the world-readable store.
      '';
    };

    labels = lib.mkOption {
      type = lib.types.nonEmptyListOf (lib.types.strMatching "[A-Za-z0-9._-]+");
      example = [ "amd" ];
      description = "The entries of the workflow's matrix that this machine serves.";
    };
  };

  config = lib.mkIf cfg.enable {
    assertions =
      let
        others = lib.filterAttrs (name: runner: name != "bytelab" && runner.enable) config.services.github-runners;
      in
      [
        {
          assertion = others == { };
          message = "bytelab.runner: the jobs of services.github-runners.{${lib.concatStringsSep "," (lib.attrNames others)}} would disturb the measurements; move them to another machine.";
        }
      ];

    services.github-runners.bytelab = {
      enable = true;
      inherit (cfg) url tokenFile;
      inherit user;
      group = user;
      name = config.networking.hostName;
      extraLabels = [ "bytelab" ] ++ cfg.labels;

      # The default is a tmpfs, where reads cannot be made cold. It is emptied at each start, so
      # the cache of kernels lives beside it.
      workDir = "${home}/work";
      extraEnvironment.XDG_CACHE_HOME = "${home}/cache";
      serviceOverrides = noSandbox;
    };

    users = {
      groups.${user} = { };
      users.${user} = {
        isSystemUser = true;
        group = user;
        extraGroups = [ "kvm" ];
        inherit home;
      };
    };

    systemd.tmpfiles.rules = map (folder: "d ${folder} 0750 ${user} ${user} -") [
      home
      "${home}/cache"
      "${home}/work"
    ];

    # Kernel frames in flamegraphs, for a user without privileges.
    # lab-host's values win over these, and these over NixOS's defaults.
    boot.kernel.sysctl = {
      "kernel.kptr_restrict" = lib.mkOverride 900 0;
      "kernel.perf_event_paranoid" = lib.mkOverride 900 1;
    };

    nix.settings.experimental-features = [
      "flakes"
      "nix-command"
    ];
  };
}
