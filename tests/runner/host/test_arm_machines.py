"""An AArch64 machine is named by its CPU's numbers, and known for a guest by its firmware."""

import pytest

from bytelab.host import arm


@pytest.mark.parametrize(
    ("implementer", "part", "model"),
    [
        ("0x41", "0xd0c", "Arm Neoverse-N1"),
        ("0x41", "0xfff", "Arm part 0xfff"),
        ("0x6d", "0xd49", "Microsoft part 0xd49"),
        ("0x00", "0x051", "implementer 0x00 part 0x051"),
    ],
)
def test_a_part_is_named_only_under_its_own_maker(implementer, part, model):
    numbers = {"CPU implementer": implementer, "CPU part": part}
    found = arm.identity(numbers | {"CPU variant": "0x3", "CPU revision": "1"})
    assert (found["model"], found["signature"]) == (model, f"{implementer}-{part}-0x3-1")


@pytest.mark.parametrize(
    ("vendor", "product", "hypervisor"),
    [
        ("Amazon EC2", "c7g.large", "kvm"),
        ("Amazon EC2", "c7g.metal", None),
        ("Microsoft Corporation", "Virtual Machine", "hyperv"),
        ("Microsoft Corporation", "Windows Dev Kit 2023", None),
    ],
)
def test_a_guest_is_told_from_its_makers_real_machines(tmp_path, vendor, product, hypervisor):
    (folder := tmp_path / "class/dmi/id").mkdir(parents=True)
    (folder / "sys_vendor").write_text(f"{vendor}\n")
    (folder / "product_name").write_text(f"{product}\n")
    assert arm.hypervisor(tmp_path) == hypervisor
