"""An emulated AMD host whose KVM works: two CPUs, each on a NUMA node of its own."""

from emulation import Hardware, Machine

from bytelab.install.lab import cache_dir
from bytelab.kernels.build import build_kernel

# QEMU's emulation of AMD-V delivers an injected interrupt again, with interrupts off or not, when
# it next takes that CPU out of its loop. One thread for both CPUs does so ten times a second.
_OPTIONS = """
    -machine q35 -accel tcg,thread=multi -cpu max,la57=off -smp 2,sockets=2 -m 4G
    -object memory-backend-ram,id=m0,size=2G -numa node,cpus=0,memdev=m0
    -object memory-backend-ram,id=m1,size=2G -numa node,cpus=1,memdev=m1
"""


def boot_kvm_host(folder):
    """It finds `stock` in this machine's cache."""
    build_kernel("stock", None, print)
    env = {"XDG_CACHE_HOME": str(cache_dir().parent), "BYTELAB_GUEST_MEMORY": "640M"}
    return Machine(Hardware(_OPTIONS, modules=("kvm-amd",), env=env), folder)
