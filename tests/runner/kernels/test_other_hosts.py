"""A host that cannot run the kernels is told so, and is not sent to build one."""

import os
from types import SimpleNamespace

import pytest

from bytelab.kernels.build import build_kernel
from bytelab.kernels.catalogue import find_kernel
from bytelab_analysis.errors import InputError


def test_an_aarch64_host_neither_looks_a_kernel_up_nor_builds_it(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "uname", lambda: SimpleNamespace(machine="aarch64"))
    with pytest.raises(InputError, match="needs an x86-64 host"):
        find_kernel("stock")
    with pytest.raises(InputError, match="needs an x86-64 host"):
        build_kernel("stock", tmp_path, print)
