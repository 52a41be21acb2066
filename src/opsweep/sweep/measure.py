"""Take one sweep run."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from opsweep.config.study import Study
from opsweep.msprof.measure.ranks import run_ranks
from opsweep.msprof.ops import read_launches
from opsweep.problems import InputError, plural
from opsweep.runs.attempts import FailedAttempts
from opsweep.runs.model import Measuring, Run
from opsweep.runs.take import RunDetails, take_runs
from opsweep.sweep.config import SweepProfile, SweepSettings
from opsweep.sweep.locate import TILING_FILE, Locator
from opsweep.sweep.protocol import protocol_of
from opsweep.sweep.run.unlaunched import launched, unlaunched
from opsweep.sweep.table.tilings import Tilings, read_tilings, read_timed


def measure_sweep(job: Measuring) -> FailedAttempts:
    study, runs, python = job.study, job.runs, job.python
    if job.series:
        from opsweep.sweep.search.measure import measure_search  # scikit-learn takes a second to load

        return measure_search(study, job.series, python)

    def measure(run: Run, folder: Path) -> RunDetails:
        assert run.measurement is not None
        taken = launch(study, folder, python, run.measurement.point)
        check_whole(study, folder, run.measurement.point.get("rows", 1))
        return taken

    return take_runs(study, runs, measure, Locator().reads)


def launch(study: Study, folder: Path, python: str, values: Mapping[str, Any]) -> RunDetails:
    """Run the harness once. `values` fill the placeholders that differ from run to run."""
    protocol = protocol_of(study)
    (folder / "output" / "tiling").mkdir(parents=True)  # catccos writes here, and exits with 0 if it can't
    values = {"warmup": protocol.warmup, "cycles": protocol.cycles, "python": python, **values}
    return run_ranks(_profile(study), folder, values, protocol.env)


def check_whole(study: Study, folder: Path, shapes: int = 1) -> Tilings:
    """Fail if data is missing. Too many launches are for the analysis to judge: a `kernel` filter may mend that."""
    protocol = protocol_of(study)
    wrote_one = any(TILING_FILE.fullmatch(path.name) for path in folder.rglob("*.csv"))
    captures, tiling, _ = (Locator() if wrote_one else Locator.of(study)).find(str(folder))
    if not wrote_one:
        shutil.copyfile(tiling, folder / "tilingData.csv")  # a stored run does not depend on files outside it
    tilings = read_tilings(tiling, protocol.shape) if captures else read_timed(tiling, protocol.shape, protocol.time)[0]
    if tilings.shapes < shapes:
        raise InputError(f"lists only {tilings.shapes} of the batch's {shapes} shapes", tiling)
    expected = 1 if unlaunched(tilings).all() else launched(tilings).launches(protocol)
    found = 0
    for capture in captures:
        for device, count in read_launches(capture, text=()).frame["device"].value_counts().items():
            found += 1
            if count < expected:
                raise InputError(
                    f"device {device}: {plural(count, 'launch')}, expected {expected:,}", capture.ops[0].files[0]
                )
    ranks = len(_profile(study).devices)
    if captures and found < ranks:  # a harness that fills in the times itself leaves no captures
        raise InputError(f"only {found} of {plural(ranks, 'rank')} left an op_summary CSV with launches")
    return tilings


def _profile(study: Study) -> SweepProfile:
    profile = study.typed(SweepSettings).profile
    assert profile
    return profile
