# `kernel-NAME` for each variant. QEMU's microvm machine exists on x86 alone.
{ pkgs }:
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
in
lib.optionalAttrs pkgs.stdenv.hostPlatform.isx86_64 (
  lib.mapAttrs' guestKernel (import ./variants.nix { inherit lib; })
)
