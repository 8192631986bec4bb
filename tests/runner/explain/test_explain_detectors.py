"""What every detector must be, so that a new one needs only its module and a line in the list."""

import pkgutil

from bytelab.explain import detectors
from bytelab.explain.accounting.account import Accounts
from bytelab.explain.detectors.registry import make_detectors
from made_up_machine import MACHINE

DETECTORS = make_detectors(MACHINE, Accounts(0))


def test_each_module_is_listed_and_is_named_after_its_kind():
    modules = {module.name for module in pkgutil.iter_modules(detectors.__path__)}
    assert modules - {"base", "ranges", "registry"} == {k.replace("-", "_") for k in DETECTORS}


def test_a_detector_with_fixes_by_language_has_one_for_c_to_fall_back_on():
    assert [kind for kind, d in DETECTORS.items() if d.fixes and "C" not in d.fixes] == []


def test_a_program_that_syncs_gets_no_further_buffering():
    assert "the program syncs" in DETECTORS["small-io"].change({"sync"})
