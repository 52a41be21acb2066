"""Drop working files that belong to no run or study of the plan. The report's job does this, so dry runs don't."""

import shutil
from pathlib import Path

from opsweep import records
from opsweep.runs.model import Campaign
from opsweep.workflow import paths


def prune() -> None:
    studies = records.load(Campaign, paths.PLAN).studies
    for folder in Path(paths.STUDIES).iterdir():
        if folder.name not in studies:
            shutil.rmtree(folder, ignore_errors=True)
            continue
        runs = studies[folder.name].runs
        keys = {run.key for run in runs} | {run.measurement.job for run in runs if run.measurement}
        for file in folder.glob("runs/*"):
            if file.name.partition(".")[0] not in keys:
                file.unlink()
