# The Python distribution, and the `bytelab` command with its workloads and pinned tools.
{
  pkgs,
  workloads,
  revision,
}:
let
  inherit (pkgs) lib python3;
  inherit (builtins.fromTOML (builtins.readFile ../pyproject.toml)) build-system project tool;
  packaging = tool.hatch.build;

  # "numpy>=1.26" is python3.pkgs.numpy.
  resolve = map (requirement: python3.pkgs.${builtins.head (builtins.split "[^a-z0-9-]" requirement)});
  extra = name: resolve project.optional-dependencies.${name};

  distribution = python3.pkgs.buildPythonPackage {
    pname = project.name;
    inherit (project) version;
    pyproject = true;
    src = import ../ci/source.nix (
      packaging.targets.wheel.packages
      ++ packaging.hooks.custom.carry
      ++ [
        packaging.hooks.custom.path
        project.readme
        "LICENSE"
        "pyproject.toml"
      ]
    );
    build-system = resolve build-system.requires;
    dependencies = resolve project.dependencies;
    # The carried scripts are sources, and must keep the fingerprint that they have in a checkout.
    dontPatchShebangs = true;
    pythonImportsCheck = [ "bytelab.cli" ];
    meta.license = lib.licenses.mit;
  };

  # The lab builds kernels and exports its closure from this copy of the flake. Runs stay out of it,
  # or each would be part of the package's closure.
  flake = import ../ci/source.nix (
    builtins.attrNames (builtins.removeAttrs (builtins.readDir ../.) [ "results" ])
  );

  pythonWith = extras: python3.withPackages (_: [ distribution ] ++ builtins.concatMap extra extras);
  tools = import ./tools.nix pkgs;

  # What this wrapper and nixpkgs' Python wrappers change. The caller's values are saved first, and
  # users' own commands get them back (bytelab/install/caller.py).
  changed = [
    "BYTELAB_BIN"
    "BYTELAB_FLAKE"
    "BYTELAB_REVISION"
    "BYTELAB_SOURCE"
    "NIX_PYTHONEXECUTABLE"
    "NIX_PYTHONPATH"
    "NIX_PYTHONPREFIX"
    "PATH"
    "PYTHONHOME"
    "PYTHONNOUSERSITE"
    "PYTHONPATH"
  ];
  saved = toString (map (name: "BYTELAB_CALLER_${name}=\"\${${name}+=\${${name}}}\"") changed);

  command =
    name: programs: extras:
    pkgs.runCommand name
      {
        nativeBuildInputs = [
          pkgs.installShellFiles
          pkgs.makeWrapper
        ];
        meta = {
          inherit (project) description;
          license = lib.licenses.mit;
          mainProgram = "bytelab";
        };
      }
      ''
        makeWrapper ${pythonWith extras}/bin/bytelab $out/bin/bytelab \
          --run 'export ${saved}' \
          --unset PYTHONHOME \
          --unset PYTHONPATH \
          --prefix PATH : ${lib.makeBinPath tools} \
          --set-default BYTELAB_BIN ${programs}/bin \
          --set-default BYTELAB_FLAKE path:${flake} \
          --set BYTELAB_SOURCE ${flake} \
          --set BYTELAB_REVISION '${revision}'
        for shell in bash fish zsh; do
          _BYTELAB_COMPLETE=''${shell}_source $out/bin/bytelab >completion
          installShellCompletion --cmd bytelab --$shell completion
        done
      '';
in
{
  inherit pythonWith tools;
  requirements = extras: resolve project.dependencies ++ builtins.concatMap extra extras;
  bytelab = command "bytelab" workloads.default [ ];
  bytelab-full = command "bytelab-full" workloads.full [ "opendal" ];
}
