"""opsweep tune, from a script to its winners and their selector."""

import json
import runpy
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

from opsweep.cli import main
from opsweep.workflow import lock
from tests.support.sweeps import write

SOURCE = """
#include <unistd.h>
#include "factor.h"
#if step == 5
#error no such step
#endif
void scale(const double *a, double *out, long n) {
    if (step == 6 && FACTOR == 2) *(volatile int *)0 = 0;
    if (step != 7) usleep(step == n / 8 ? 1 : 4000);
    for (long i = 0; i < n && step != 7; i++) out[i] = FACTOR * a[i];
}
"""
SCRIPT = """
import numpy as np
from opsweep.sweep.tune import compile_kernel

SHAPES = [{"size": 8}, {"size": 16}]
PARAMS = {"step": [1, 2, 3, 4, 5, 6, 7]}

def inputs(size): return np.random.rand(size), np.empty(size), size
def reference(a): return 2 * a
def valid(size, step): return step not in (3, 4) or size % step == 0
def build(step): return compile_kernel("scale.c", "scale", {"step": step})
"""


@pytest.fixture
def tune(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(lock, "claim", lambda campaign: None)  # it is held until the process ends

    def run(*flags, status=0):
        assert main(["tune", "my kernel/scale.py", *flags]) == status
        said = capsys.readouterr()
        return json.loads(said.out)["studies"][0] if "--json" in flags else said.out + said.err

    Path("my kernel").mkdir()
    return run


def table(name):
    return pd.read_csv(f"scale.tune/results/scale/{name}.csv")


def runs():
    return set(Path("scale.tune/runs/scale").glob("*-round*"))


@pytest.mark.skipif(not (shutil.which("cc") and shutil.which("c++")), reason="needs C and C++ compilers")
def test_a_c_file_becomes_checked_winners_and_a_compiled_selector(tune):
    for name, text in {"scale.py": SCRIPT, "scale.c": SOURCE, "factor.h": "#define FACTOR 2"}.items():
        Path("my kernel", name).write_text(text)
    assert "scale.tune/results/scale" in tune()
    assert table("best")[["size", "step", "runs"]].to_numpy().tolist() == [[8, 1, 3], [16, 2, 3]]
    statuses = {3: "invalid", 5: "build failed", 6: "crashed", 7: "wrong"}
    expected = {(size, *pair) for size in (8, 16) for pair in statuses.items()}
    assert set(table("rejected")[["size", "step", "status"]].itertuples(index=False, name=None)) == expected
    assert len(table("rejected")) == 8 and table("rejected")["reason"].notna().all()
    step = runpy.run_path("scale.tune/results/scale/selector.py")["select"]({"size": 16})["step"]
    assert subprocess.check_output(["scale.tune/results/scale/select_tiling", "16"], text=True) == f"step={step}\n"

    first = runs()
    Path("my kernel/factor.h").write_text("#define FACTOR 3")
    assert tune("--json", status=1)["outcome"] == "fail"
    assert table("best").empty and (table("rejected")["status"] == "wrong").sum() == 10
    assert subprocess.run(["scale.tune/results/scale/select_tiling", "16"], capture_output=True).returncode

    both = runs()
    Path("my kernel/factor.h").write_text("#define FACTOR 2")
    assert tune("--json")["headline"] and table("best")["step"].tolist() == [1, 2]
    assert first < both == runs()


def test_a_broken_machine_blames_no_candidate_and_a_larger_budget_goes_on(tune, monkeypatch):
    script = (
        'import os\nPARAMS = {"mode": [None, True, 1e-5, (1, 2), "010"], "unroll": range(2)}\ndef inputs(): return 3\n'
    )
    script += 'def kernel(x, mode): return os.environ["DEVICE"] and x + (mode not in PARAMS["mode"])'
    Path("my kernel/scale.py").write_text(script)
    assert "KeyError: 'DEVICE' (scale.py, line 4)" in tune("--budget", "0.25", status=1)
    monkeypatch.setenv("DEVICE", "mended")
    tune()
    before, timed = runs(), len(table("timings"))
    monkeypatch.delenv("DEVICE")
    assert "candidates that ran before fail too: KeyError" in tune("--budget", "1", status=1)
    monkeypatch.setenv("DEVICE", "mended")
    tune()
    assert before < runs() and timed < len(table("timings")) == 10 and table("rejected").empty


def test_a_file_that_the_script_reads_counts_as_its_source_and_a_flood_of_output_is_cut(tune):
    script = 'import json\nPARAMS = json.load(open("ways.json"))\ndef inputs(): return 1\ndef reference(x): return x\n'
    Path("my kernel/scale.py").write_text(script + 'def kernel(x): print("." * 300_000, "end"); return x')
    for way in (1, 2):
        Path("my kernel/ways.json").write_text(json.dumps({"way": [way]}))
        tune()
        assert table("best")["way"].tolist() == [way]
    logs = [(run / "logs/worker.log").read_bytes() for run in runs()]
    assert all(len(log) == 1 << 20 and log.endswith(b"end\n") for log in logs)


def test_a_config_that_was_edited_holds_and_is_never_overwritten(tune):
    script = 'PARAMS = {"off": [1, 50]}\ndef inputs(): return 1.0\ndef reference(x): return x\n'
    Path("my kernel/scale.py").write_text(script + "def kernel(x, off): return x + off / 1e4")
    config = "studies:\n  scale: {kind: sweep, profile: {script: ../my kernel/scale.py, tolerance: {rtol: 1e-3}}}\n"
    write("scale.tune/config/config.yaml", config)
    tune()
    assert (table("best")["off"].tolist(), table("rejected")["off"].tolist()) == ([1], [50])
    assert "has been edited, and is left as it is" in tune("--rtol", "0.1", status=1)
    assert Path("scale.tune/config/config.yaml").read_text() == config


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (None, "scale.py: cannot be read"),
        ("def kernel(:", "scale.py: line 1"),
        ("def inputs(): ...\ndef kernel(): ...", "should define PARAMS"),
        ('PARAMS = {"k": [1]}\ndef inputs(): ...\ndef kernel(): ...', '"k" would be taken for a size'),
        (
            'PARAMS = {"a": [1]}\ndef inputs(): ...\ndef kernel(): ...\ndef valid(a): ...',
            "is left, as valid() is false",
        ),
    ],
)
def test_a_script_that_cannot_be_meant_is_refused_with_its_cause(tune, script, cause):
    if script:
        Path("my kernel/scale.py").write_text(script)
    assert cause in tune(status=1)
