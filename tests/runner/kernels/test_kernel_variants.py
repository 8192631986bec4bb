"""variants.toml, and telling whether a running kernel is one of its variants."""

import os
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bytelab.install import lab
from bytelab.kernels.catalogue import Kernel
from bytelab.kernels.kconfig import format_options, parse_options
from bytelab.kernels.matching import guest_differences, host_matches
from bytelab.kernels.running import RunningKernel
from bytelab.kernels.variants import load_variants
from bytelab_analysis.errors import InputError

VARIANTS = load_variants()
STOCK = RunningKernel(
    release="6.12.9-amd64",
    config=VARIANTS["stock"].guest_options,
    cmdline=["quiet"],
    psi=True,
    mitigations=True,
    thp="madvise",
    cpu_flags=["avx", "erms", "fsrm"],
)
NO_PSI = {"config": VARIANTS["no-psi"].guest_options, "psi": False}


@pytest.mark.parametrize(
    ("changes", "names"),
    [
        ({}, ["stock"]),
        (NO_PSI, ["no-psi"]),
        (NO_PSI | {"cmdline": ["mitigations=off"], "mitigations": False}, ["quiet"]),
        ({"cmdline": ["init_on_alloc=0"]}, ["no-init-on-alloc"]),
        ({"cmdline": ["init_on_alloc=0", "init_on_alloc=1"]}, ["stock"]),
        ({"cmdline": ["clearcpuid=erms,fsrm"], "cpu_flags": ["avx"]}, ["no-rep-movsb"]),
        ({"thp": "always"}, ["thp-always"]),
        (
            {"release": "6.1.0-40-amd64", "config": VARIANTS["stock-6_1"].guest_options},
            ["stock-6_1"],
        ),
        ({"release": "6.8.0"}, []),
        ({"psi": False}, []),
        ({"config": {}}, []),
    ],
)
def test_a_host_matches_the_variant_that_it_is_and_no_other(changes, names):
    running = replace(STOCK, **changes)
    assert [name for name, v in VARIANTS.items() if host_matches(v, running)] == names


@pytest.mark.parametrize(
    ("name", "changes", "difference"),
    [
        ("no-psi", {}, "CONFIG_PSI is y, not n"),
        ("stock", {"psi": False}, "psi is off, not on"),
        ("no-mitigations", {"cmdline": ["mitigations=off"]}, "mitigations is on, not off"),
        ("no-mitigations", {"mitigations": False}, "the command line lacks mitigations=off"),
        ("no-avx", {"cmdline": ["clearcpuid=avx"]}, "avx is still visible"),
        ("stock-6_18", {}, "it is Linux 6.12.9-amd64, not 6.18"),
    ],
)
def test_a_guest_is_judged_by_what_took_effect(name, changes, difference):
    kernel = Kernel(VARIANTS[name], "", Path())
    assert difference in guest_differences(kernel, replace(STOCK, **changes))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('bot = ["psi=0"]', "did you mean 'boot'?"),
        ('boot = ["psi=0 init=/bin/true"]', "as one word"),
        ('boot = ["--"]', "as one word"),
        ('hide = ["avx,erms"]', "letters, digits"),
        ('version = "6.12.9"', "as a series"),
        ('fragments = ["absent"]', "absent.config"),
    ],
)
def test_a_mistake_in_a_variant_names_itself(tmp_path, line, message):
    folder = shutil.copytree(
        lab.source_root() / "kernels", tmp_path / "k", copy_function=shutil.copyfile
    )
    with (folder / "variants.toml").open("a") as file:
        file.write(f'[variants.mine]\ndescription = ""\n{line}\n')
    with pytest.raises(InputError) as refusal:
        load_variants(folder)
    assert message in str(refusal.value)


@given(
    st.dictionaries(
        st.from_regex(r"CONFIG_[A-Z0-9_]{1,9}", fullmatch=True),
        st.sampled_from(["y", "n", "m", "250", '"a = b # c"']),
    ),
    st.sampled_from(["\n", "\r\n"]),
)
def test_options_read_back_in_either_spelling_and_line_ending(options, newline):
    lines = [
        f"# {line[:-2]} is not set" if line.endswith("=n") else line
        for line in format_options(options).splitlines()
    ]
    assert parse_options(newline.join(["# CONFIG_COMMENT=y", *lines])) == options


def test_gup_pin_skips_with_the_remedy_on_a_kernel_without_its_driver(bin_dir):
    if os.access("/sys/kernel/debug/gup_test", os.W_OK):
        pytest.skip("this kernel has the driver")
    done = subprocess.run([bin_dir / "gup-pin"], capture_output=True, text=True)
    assert done.returncode == 77
    assert "--kernel stock" in done.stderr
