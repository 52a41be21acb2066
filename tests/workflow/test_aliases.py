"""Programs written against a release keep working."""

import importlib
import pkgutil
import subprocess
import sys

import pytest

from opsweep import aliases


@pytest.mark.parametrize(("old", "new"), aliases.MODULES.items())
def test_an_old_module_has_all_the_names_of_the_new_one(old, new):
    was, today = (importlib.import_module(f"opsweep.{name}") for name in (old, new))
    own = [name for name, thing in vars(today).items() if getattr(thing, "__module__", "") == today.__name__]
    assert was is today or (own and all(getattr(was, name) is getattr(today, name) for name in own))


def test_an_old_name_is_the_new_one():
    for module, names in aliases.NAMES.items():
        for old, new in names.items():
            assert pkgutil.resolve_name(f"opsweep.{module}:{old}") is pkgutil.resolve_name(f"opsweep.{new}")


def test_old_imports_work_in_every_form_and_wrong_ones_still_fail():
    program = """
import pickle, opsweep.campaign.paths
from opsweep.campaign import outcome
from opsweep.campaign.model import Study, as_list
from opsweep.tflite import keras, model
from opsweep.tflite.measure import take_repeat
print(opsweep.campaign.paths.REPORT, model.read_model.__module__, pickle.loads(pickle.dumps(outcome.Ledger())).failures)
from opsweep.campaign.outcome import Nothing
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "results/report.html opsweep.tflite.model.graph ()\n"
    assert "ImportError: cannot import name 'Nothing'" in done.stderr
