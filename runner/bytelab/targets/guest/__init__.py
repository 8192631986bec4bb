"""Runs trials in QEMU microVMs. `inside` is the part that runs in the guest."""
