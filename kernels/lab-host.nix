# A NixOS machine that can boot into any kernel variant, and is set up for measuring.
{
  config,
  lib,
  pkgs,
  ...
}:
let
  cfg = config.bytelab.labHost;
  variants = import ./variants.nix { inherit lib; };
  cpuList = lib.concatMapStringsSep "," toString cfg.isolatedCpus;

  # An option that is off may also be absent, as PSI_DEFAULT_DISABLED is without PSI.
  toSetting =
    value:
    {
      y = lib.kernel.yes;
      m = lib.kernel.module;
      n = lib.kernel.option lib.kernel.no;
    }
    .${value} or (lib.kernel.freeform (lib.removePrefix "\"" (lib.removeSuffix "\"" value)));

  specialise =
    name:
    let
      variant = variants.${name};
      kernel = pkgs.${variant.package}.override {
        structuredExtraConfig = lib.mapAttrs' (
          option: value: lib.nameValuePair (lib.removePrefix "CONFIG_" option) (lib.mkForce (toSetting value))
        ) variant.hostOptions;
        # nixpkgs would otherwise let a lost option pass on some platforms.
        ignoreConfigErrors = false;
      };
    in
    lib.nameValuePair "bytelab-${name}" {
      configuration.boot = {
        kernelPackages = lib.mkForce (pkgs.linuxPackagesFor kernel);
        kernelParams = lib.mkAfter variant.boot;
      };
    };
in
{
  options.bytelab.labHost = {
    enable = lib.mkEnableOption "bytelab's kernel variants and measuring set-up";

    variants = lib.mkOption {
      type = lib.types.listOf (lib.types.enum (lib.attrNames variants));
      default = [
        "stock"
        "quiet"
      ];
      description = ''
        Variants to offer in the boot menu, each as the specialisation `bytelab-NAME`.
        Each distinct version and configuration is a whole kernel build.
      '';
    };

    isolatedCpus = lib.mkOption {
      type = lib.types.listOf lib.types.ints.unsigned;
      default = [ ];
      example = [
        2
        3
      ];
      description = "CPUs kept free of other tasks, RCU callbacks and managed interrupts.";
    };
  };

  config = lib.mkIf cfg.enable {
    assertions = [
      {
        assertion = !lib.elem 0 cfg.isolatedCpus;
        message = "bytelab.labHost.isolatedCpus is ${cpuList}, but CPU 0 must stay free for housekeeping.";
      }
    ];

    specialisation = lib.listToAttrs (map specialise cfg.variants);

    boot = {
      # No nohz_full: it taxes every system call, and system calls are what the lab measures.
      kernelParams = lib.optionals (cfg.isolatedCpus != [ ]) [
        "isolcpus=managed_irq,domain,${cpuList}"
        "rcu_nocbs=${cpuList}"
      ];
      # Any user may then profile the kernel, with its symbols.
      kernel.sysctl = {
        "kernel.perf_event_paranoid" = -1;
        "kernel.kptr_restrict" = lib.mkForce 0;
      };
    };

    powerManagement.cpuFreqGovernor = lib.mkForce "performance";
    environment.systemPackages = [ pkgs.perf ];
  };
}
