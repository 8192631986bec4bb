# variants.toml as Nix values: each variant with its merged Kconfig options and its command line.
{ lib }:
let
  file = lib.importTOML ./variants.toml;

  parseLine =
    line:
    let
      set = builtins.match "(CONFIG_[A-Za-z0-9_]+)=(.*)" line;
      unset = builtins.match "# (CONFIG_[A-Za-z0-9_]+) is not set" line;
    in
    lib.optionalAttrs (set != null) { ${lib.head set} = lib.last set; }
    // lib.optionalAttrs (unset != null) { ${lib.head unset} = "n"; };

  readFragment = name: lib.splitString "\n" (builtins.readFile (./config + "/${name}.config"));

  # A later fragment overrides an earlier one.
  merge = names: lib.mergeAttrsList (map (line: parseLine (lib.trim line)) (lib.concatMap readFragment names));

  resolve =
    _:
    {
      description,
      version ? file.defaults.version,
      fragments ? [ ],
      boot ? [ ],
      hide ? [ ],
    }:
    {
      inherit description version;
      package = "linux_${lib.replaceStrings [ "." ] [ "_" ] version}";
      guestOptions = merge (file.defaults.guest_fragments ++ fragments);
      hostOptions = merge (file.defaults.host_fragments ++ fragments);
      boot = boot ++ lib.optional (hide != [ ]) "clearcpuid=${lib.concatStringsSep "," hide}";
    };
in
lib.mapAttrs resolve file.variants
