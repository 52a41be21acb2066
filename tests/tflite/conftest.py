import os
from contextlib import nullcontext
from pathlib import Path

import pytest

from opsweep import records
from opsweep.launch.processes import Children
from opsweep.tflite.errors import table
from opsweep.tflite.measure import repeat, targets, with_litert, worker


@pytest.fixture(scope="session")
def tools():
    """The folder that install_tools.sh has filled."""
    if not os.environ.get("OPSWEEP_TOOLS"):
        pytest.skip("OPSWEEP_TOOLS is not set; `make test-tools` sets it")
    return Path(os.environ["OPSWEEP_TOOLS"]).resolve()


@pytest.fixture
def all_processes():
    """Asks for the reaper, the wheel's workers and the target's description, as users have them."""


@pytest.fixture
def workers():
    """Asks for the wheel's workers alone."""


@pytest.fixture(autouse=True)
def few_processes(request, monkeypatch):
    """Starting them costs more than the rest of a test."""
    if "all_processes" in request.fixturenames or request.node.get_closest_marker("tools"):
        return

    def take_pass(target, what, task, folder):
        assert worker.main(what, records.to_json(task), str(folder / with_litert._PASSES[what][0])) == 0

    if "workers" not in request.fixturenames:
        monkeypatch.setattr(with_litert, "_take_pass", take_pass)
    for module in (repeat, table):
        monkeypatch.setattr(module, "children", lambda: nullcontext(Children("OPSWEEP_TEST", lambda pid: None)))
    monkeypatch.setattr(targets, "_IDENTITY", {"architecture": "uname -m"})
