"""Take one sweep run."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from opsweep.config.study import Study, as_list
from opsweep.msprof.ops import read_launches
from opsweep.msprof.ranks import run_ranks
from opsweep.problems import InputError, plural
from opsweep.runs.attempts import FailedAttempts
from opsweep.runs.model import Run
from opsweep.runs.take import RunDetails, take_runs
from opsweep.sweep.locate import TILING_FILE, Locator
from opsweep.sweep.protocol import Protocol
from opsweep.sweep.tilings import read_tilings


def measure_sweep(study: Study, runs: Sequence[Run], python: str) -> FailedAttempts:
    profile, protocol = study.settings["profile"], Protocol.of(study.settings)

    def measure(run: Run, folder: Path) -> RunDetails:
        assert run.measurement is not None
        (folder / "output" / "tiling").mkdir(parents=True)  # catccos writes here, and exits with 0 if it can't
        values = {"warmup": protocol.warmup, "cycles": protocol.cycles, "python": python, **run.measurement.point}
        taken = run_ranks(profile, folder, values, protocol.env)
        _check_whole(study, folder, protocol, run.measurement.point.get("rows", 1))
        return taken

    return take_runs(study, runs, measure, Locator().reads)


def _check_whole(study: Study, folder: Path, protocol: Protocol, shapes: int) -> None:
    """Fail if data is missing. Too many launches are for the analysis to judge: a `kernel` filter may mend that."""
    wrote_one = any(TILING_FILE.fullmatch(path.name) for path in folder.rglob("*.csv"))
    captures, tiling, _ = Locator(() if wrote_one else as_list(study.settings.get("tiling"))).find(str(folder))
    if not wrote_one:
        shutil.copyfile(tiling, folder / "tilingData.csv")  # a stored run does not depend on files outside it
    tilings = read_tilings(tiling, protocol.shape)
    if tilings.shapes < shapes:
        raise InputError(f"lists only {tilings.shapes} of the batch's {shapes} shapes", tiling)
    expected = tilings.launches(protocol)
    found = 0
    for capture in captures:
        for device, count in read_launches(capture, text=()).frame["device"].value_counts().items():
            found += 1
            if count < expected:
                raise InputError(
                    f"device {device}: {plural(count, 'launch')}, expected {expected:,}", capture.ops[0].files[0]
                )
    ranks = len(study.settings["profile"]["devices"])
    if found < ranks:
        raise InputError(f"only {found} of {plural(ranks, 'rank')} left an op_summary CSV with launches")
