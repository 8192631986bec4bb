"""An emulated AMD host whose KVM works. It finds `stock` in this machine's cache."""

from emulation import Hardware, Machine

from bytelab.install.lab import cache_dir
from bytelab.kernels.build import build_kernel

# Guests run for minutes only on one CPU, since QEMU's AMD-V is unsound on two: see the manual.
ONE_CPU = "-accel tcg,thread=single -smp 1 -m 1400M"
TWO_NODES = """
    -accel tcg,thread=multi -smp 2,sockets=2 -m 4G
    -object memory-backend-ram,id=m0,size=2G -numa node,cpus=0,memdev=m0
    -object memory-backend-ram,id=m1,size=2G -numa node,cpus=1,memdev=m1
"""


def boot_kvm_host(cpus, folder):
    build_kernel("stock", None, print)
    env = {"XDG_CACHE_HOME": str(cache_dir().parent), "BYTELAB_GUEST_MEMORY": "640M"}
    options = f"-machine q35 -cpu max,la57=off {cpus}"
    return Machine(Hardware(options, modules=("kvm-amd",), env=env), folder)
