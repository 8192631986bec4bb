import tarfile

import pytest

from bytelab.host.placement import NoSuchPlacement, Placer
from bytelab.host.topology import read_topology
from bytelab_analysis.errors import InputError


@pytest.fixture(scope="module")
def machine(samples, tmp_path_factory):
    def topology(name, allowed=range(256)):
        root = tmp_path_factory.getbasetemp() / name
        if not root.exists():
            with tarfile.open(samples / f"topology/{name}.tar.xz") as archive:
                archive.extractall(root, filter="tar")
        return read_topology(allowed, root)

    return topology


def pair(placer, placement):
    [first], [second] = placer.place(placement, stages=2)
    return first, second


def test_two_sockets_offer_every_placement(machine):
    placer = Placer(machine("epyc-7451-two-sockets"))
    assert len({cpu.l3 for cpu in placer.cpus}) == 16
    assert pair(placer, "auto") == pair(placer, "same-l3") == (1, 2)
    assert pair(placer, "same-cpu") == (1, 1)
    assert pair(placer, "sibling") == (1, 49)
    assert pair(placer, "other-l3") == (1, 3)


def test_a_hybrid_cpu_gives_its_favoured_p_cores_and_never_an_e_core(machine):
    placer = Placer(machine("intel-hybrid-6p8e"))
    assert pair(placer, "auto") == (4, 8)
    assert sorted(placer.pool) == list(range(12))
    assert pair(placer, "mixed-cores") == (4, 12)
    with pytest.raises(NoSuchPlacement, match="different L3"):
        pair(placer, "other-l3")


def test_kinds_of_core_are_mixed_only_when_asked(machine):
    assert pair(Placer(machine("intel-hybrid-6p8e", [2, 12])), "auto") == (2, 2)
    assert pair(Placer(machine("intel-hybrid-6p8e", [12, 13])), "auto") == (12, 13)
    assert pair(Placer(machine("intel-hybrid-6p8e"), given=[12, 2]), "auto") == (12, 2)


def test_offline_cpus_are_never_chosen(machine):
    topology = machine("offline-cpu0")
    assert sorted(Placer(topology).pool) == list(range(4, 21))
    with pytest.raises(InputError, match="CPU 0 is offline"):
        Placer(topology, given=[0, 4])


def test_a_cpuset_keeps_the_pair_in_one_l3_if_it_can(machine):
    assert pair(Placer(machine("epyc-7451-two-sockets", [1, 7, 8, 55])), "auto") == (7, 8)


def test_without_sysfs_every_cpu_is_a_core_of_its_own(tmp_path):
    placer = Placer(read_topology([3, 5], tmp_path))
    assert pair(placer, "same-l3") == (3, 5)
    with pytest.raises(NoSuchPlacement, match="needs 3 CPUs"):
        placer.place("auto", stages=2, min_cpus=3)
