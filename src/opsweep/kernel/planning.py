"""Check a kernel study and split its grid into batches, which take the place of other kinds' runs."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from opsweep.config.study import Study, as_list
from opsweep.kernel import grid
from opsweep.kernel.batch import RESULT_COLUMNS
from opsweep.predict.hardware import chips_file, default_chip, load_hardware
from opsweep.problems import ConfigError
from opsweep.records import digest
from opsweep.runs.files import content_hashes, fingerprint
from opsweep.runs.imported import run_key
from opsweep.runs.model import Run, StudyPlan
from opsweep.workflow import paths
from opsweep.workflow.shards import SHARD_BYTES


def plan(study: Study, studies: Mapping[str, Study]) -> StudyPlan:
    key, settings = f"studies.{study.name}", study.settings
    script, points = os.path.expanduser(settings["script"]), grid.grid_of(settings)
    if not os.path.isfile(script):
        raise ConfigError(f"{key}.script: there is no file {script}.")
    if grid.size(points) > grid.MAX_POINTS:
        raise ConfigError(
            f"{key}.params: the grid has {grid.size(points):,} points; the limit is {grid.MAX_POINTS:,}. "
            "Use fewer values, or split the study."
        )
    for name in points.keys() & RESULT_COLUMNS:
        raise ConfigError(f'{key}.params.{name}: ranking.csv has a column "{name}" of its own. Rename the parameter.')
    chips = chips_file(Path(settings["chips"]).expanduser() if "chips" in settings else None)
    try:
        hardware = load_hardware(settings.get("chip") or default_chip(chips), chips)
    except ValueError as error:
        raise ConfigError(f"{key}.{'chip' if 'unknown chip' in str(error) else 'chips'}: {error}.") from None

    sources = content_hashes([script, *as_list(settings.get("inputs"))], f"{key}.inputs")
    conditions = (hardware.name, settings["cache_hit_ratio"], settings["timeout"])
    state = digest(sources, chips.read_bytes().hex(), conditions, list(points.items()))
    # A batch is worth a job of its own, as a large run is.
    runs = [
        Run(f"batch{number}", run_key(f"batch{number}", number, state), (script,), size_bytes=SHARD_BYTES)
        for number in range(len(grid.batches(points)))
    ]
    extra = {"chip": hardware.name, "chips": str(chips), **_measured(study, studies)}
    if "sweep" in extra and studies[extra["sweep"]].label and not study.label:
        study = replace(study, settings=settings | {"label": f"Measured times: {studies[extra['sweep']].label}"})
    return StudyPlan(study, tuple(runs), reads=fingerprint(as_list(extra.get("profiler_csv"))), extra=extra)


def sweep_timings(planned: StudyPlan) -> list[str]:
    """The result file of the sweep study that `measured` names, if it names one."""
    return [paths.result("timings.csv", name) for name in as_list(planned.extra.get("sweep"))]


def _measured(study: Study, studies: Mapping[str, Study]) -> dict[str, Any]:
    key, measured = f"studies.{study.name}.measured", study.settings.get("measured")
    if measured is None:
        return {}
    if measured not in studies:
        path = os.path.expanduser(measured)
        # A CSV that isn't there yet stops nothing: the prediction is of use before the measurement.
        if not (os.path.isfile(path) or path.lower().endswith(".csv")):
            raise ConfigError(f'{key}: should be a profiler CSV or the name of a sweep study; "{measured}" is neither.')
        return {"profiler_csv": path}
    if studies[measured].kind != "sweep":
        raise ConfigError(f'{key}: "{measured}" is a {studies[measured].kind} study; it should be a sweep study.')
    if not study.settings["params"]:
        raise ConfigError(f"{key}: a sweep study is joined on the columns named like the params, but there are none.")
    return {"sweep": measured, "shape": studies[measured].settings.get("shape", [])}
