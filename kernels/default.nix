# `kernel-NAME` for each variant, and `counts`. QEMU's microvm machine exists on x86 alone.
{ pkgs, lab }:
let
  inherit (pkgs) lib;

  guestKernel =
    name: variant:
    lib.nameValuePair "kernel-${name}" (
      pkgs.callPackage ./guest-kernel.nix {
        base = pkgs.${variant.package};
        options = variant.guestOptions;
      }
    );

  kernels = lib.mapAttrs' guestKernel (import ./variants.nix { inherit lib; });
in
lib.optionalAttrs pkgs.stdenv.hostPlatform.isx86_64 (
  kernels // { counts = import ./counts.nix { inherit pkgs lab kernels; }; }
)
