"""The shipped catccos campaign, with stand-ins for the binary and for msprof."""

import hashlib
import json
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import yaml

from tests.support.campaign import CHECKOUT

STAND_INS = CHECKOUT / "tests/support/bin"
STUDY = "matmul_allreduce"
# The stand-in's M / 64 + 10 t + rank, as the mean of two ranks, for the example's three shapes.
MEAN_TIMES = [m / 64 + 10 * tiling + 0.5 for m in (1024, 2048, 2048) for tiling in range(3)]


def catccos_study(campaign, **profile):
    """Set the campaign's folder up, and return the study with these changes to its profile."""
    shutil.copy(CHECKOUT / "examples/catccos/test_shapes.csv", campaign.folder)
    shutil.copy(STAND_INS / "dynamic_tiling", campaign.folder)
    campaign.env["PATH"] = os.pathsep.join([str(STAND_INS), os.path.dirname(sys.executable), os.environ["PATH"]])
    study = yaml.safe_load((CHECKOUT / "examples/catccos/config/config.yaml").read_text())["studies"][STUDY]
    study["profile"] |= {"repeats": 1, "timeout": 120} | profile
    return study


def starts(campaign):
    log = campaign / "starts.jsonl"
    return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []


def stored_runs(campaign):
    return sorted(path.parent for path in (campaign / "runs").glob("*/[!.]*/run.json"))


def raw_data(campaign):
    """A hash of each file of each run, less the attempts that were kept aside."""
    files = [
        path
        for path in (campaign / "runs").rglob("*")
        if path.is_file() and "/." not in str(path.relative_to(campaign.folder))
    ]
    return {str(path.relative_to(campaign.folder)): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def processes_in(folder):
    """The command lines of the other processes that work in this folder."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if int(process.name) != os.getpid() and (process / "cwd").resolve(strict=True) == folder.resolve():
                found.append((process / "cmdline").read_text())
    return found
