import tarfile

import pytest

from bytelab.host.placement import NoSuchPlacement, Placer, is_placement, named_cpus
from bytelab.host.topology import Cpu, read_topology
from bytelab_analysis.errors import InputError
from bytelab_analysis.model import Cell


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


def two_nodes(isolated=(), l3s=4):
    """Its numbers alternate between the nodes, and CPUs n and n + 16 are one core."""
    return [Cpu(n, n % 16, n % l3s, 0, False, n in isolated, node=n % 2) for n in range(32)]


def test_nodes_and_an_isolated_partition_are_read(tmp_path):
    files = {
        "sys/devices/system/node/node0/cpulist": "0,2",
        "sys/devices/system/node/node1/cpulist": "1,3",
        "sys/fs/cgroup/cpuset.cpus.isolated": "2-3",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(f"{text}\n")
    seen = [(cpu.node, cpu.isolated) for cpu in read_topology(range(4), tmp_path)]
    assert seen == [(0, False), (1, False), (0, True), (1, True)]


@pytest.mark.parametrize("l3s", [1, 4], ids=["one L3 over both nodes", "two on each"])
def test_every_placement_stays_on_one_node_while_it_can(l3s):
    placer = Placer(two_nodes(l3s=l3s))
    assert placer.nodes(placer.pool[:8]) == placer.nodes(placer.for_pairs) == {1}
    for placement in ["auto", "same-cpu", "sibling", "same-l3", *(["other-l3"] if l3s > 1 else [])]:
        assert placer.nodes(pair(placer, placement)) == {1}, placement


def test_placements_that_are_compared_start_on_the_same_cpu(machine):
    placer = Placer(machine("epyc-7451-two-sockets", [1, 7, 8, 55]))
    starts = {pair(placer, name)[0] for name in ("same-cpu", "sibling", "same-l3", "other-l3")}
    assert starts == {7}


def test_the_best_cpus_are_whole_cores_and_are_all_named():
    assert named_cpus(Placer(two_nodes()).place("best-4", stages=2)) == "1,5,9,13"
    assert named_cpus(Placer(two_nodes(), given=[8, 3]).place("best-4", stages=1)) == "8,3"
    assert [*map(is_placement, ["best-16", "best-0", "best-", "best-2x"])] == [1, 0, 0, 0]


def test_threads_that_the_scheduler_must_spread_get_no_isolated_cpu():
    placer = Placer(two_nodes(isolated=range(4, 32)))
    assert sorted(placer.place("free", stages=1, min_cpus=4)[0]) == [0, 1, 2, 3]
    assert placer.isolated(placer.place("best-2", stages=1)[0]) == [4, 8]
    with pytest.raises(NoSuchPlacement, match="needs 5 CPUs that are not isolated"):
        placer.place("free", stages=1, min_cpus=5)


def test_a_users_command_may_be_given_isolated_cpus_alone():
    placer = Placer(two_nodes(isolated=range(4, 32)), given=[6, 8])
    assert placer.for_cell(Cell("x", "y", {}, [], cwd="/", placement="free"), 1) == [[6, 8]]


def test_the_labs_own_inputs_are_made_on_the_first_cpu_even_for_a_free_cell():
    cell = Cell("x", "y", {}, [], placement="free")
    assert Placer(two_nodes()).for_cell(cell, stages=1, timed=False) == [[1]]
