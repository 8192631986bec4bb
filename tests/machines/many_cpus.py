"""Two sockets, each of them one NUMA node and one L3 domain, with four cores of two threads."""

from emulation import Hardware

_NODES = " ".join(
    f"-object memory-backend-ram,id=ram{node},size=2G -numa node,nodeid={node},memdev=ram{node} "
    f"-numa cpu,node-id={node},socket-id={node}"
    for node in (0, 1)
)
# QEMU's emulator gives SMT siblings only to an Intel CPU.
MANY_CPUS = Hardware(
    "-M q35 -accel tcg,thread=multi -cpu max,vendor=GenuineIntel,la57=off "
    f"-smp 16,sockets=2,cores=4,threads=2 -m 4G {_NODES}",
    boot="tsc=reliable",  # or a busy host makes Linux fall back on a far slower clock
)
