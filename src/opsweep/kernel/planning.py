"""Check a kernel study and split its grid into batches, which take the place of other kinds' runs."""

import os
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path

from opsweep import records
from opsweep.config.shapes import Shaped
from opsweep.config.study import Study
from opsweep.kernel import grid
from opsweep.kernel.config import KernelSettings, Sources
from opsweep.msprof.locate import capture_files
from opsweep.problems import ConfigError
from opsweep.runs.files import content_hashes, fingerprint
from opsweep.runs.imported import run_key
from opsweep.runs.model import Run, StudyPlan
from opsweep.workflow import paths
from opsweep.workflow.kind import kind_of
from opsweep.workflow.shards import LARGE_RUN_BYTES

CHIPS_TOML = "chips.toml"
# Columns of ranking.csv, whose names a parameter cannot have.
RESULT_COLUMNS = frozenset(
    {"chip_block", "total_us", "bound", "fits", "status", "message", "selected", "basis", "measured_us", "held_out_us"}
)
# The result files of another study that `measured` reads. Any study that writes them serves.
MEASURED_RESULTS = {"sweep": ("timings.csv",), "capture": ("ops.csv", "pipes.csv", "devices.csv")}


def plan(study: Study, studies: Mapping[str, Study]) -> StudyPlan:
    key, settings = f"studies.{study.name}", study.typed(KernelSettings)
    script, points = os.path.expanduser(settings.script), settings.grid
    if not os.path.isfile(script):
        raise ConfigError(f"{key}.script: there is no file {script}.")
    if grid.size(points) > grid.MAX_POINTS:
        raise ConfigError(
            f"{key}.params: the grid has {grid.size(points):,} points; the limit is {grid.MAX_POINTS:,}. "
            "Use fewer values, or split the study."
        )
    for name in points.keys() & RESULT_COLUMNS:
        raise ConfigError(f'{key}.params.{name}: ranking.csv has a column "{name}" of its own. Rename the parameter.')
    sources = _with_measured(_chip_of(study, studies), study, studies)

    files = content_hashes([script, *settings.inputs], f"{key}.inputs")
    conditions = (sources.chip, settings.cache_hit_ratio, settings.timeout, bool(sources.fitted_by))
    state = records.digest(files, Path(sources.chips).read_bytes().hex(), conditions, list(points.items()))
    # A batch is worth a job of its own, as a large run is.
    runs = [
        Run(f"batch{number}", run_key(f"batch{number}", number, state), (script,), size_bytes=LARGE_RUN_BYTES)
        for number in range(1 if sources.fitted_by else len(grid.batches(points)))
    ]
    measured = sources.profiler_csv
    reads = fingerprint(capture_files([measured]) if os.path.isdir(measured) else filter(None, [measured]))
    if label := _label(study, studies):
        study = study.but(label=label)
    return StudyPlan(study, tuple(runs), reads=reads, extra=asdict(sources))


def calibrates(study: Study) -> bool:
    return study.typed(KernelSettings).calibrate


def sources_of(planned: StudyPlan) -> Sources:
    return records.convert(planned.extra, Sources)


def measured_results(planned: StudyPlan) -> list[str]:
    """The result files of the study that `measured` names, if it names one."""
    sources = sources_of(planned)
    named = {"sweep": sources.sweep, "capture": sources.capture}
    return [paths.result(file, name) for kind, name in named.items() if name for file in MEASURED_RESULTS[kind]]


def fitted_chips(planned: StudyPlan) -> list[str]:
    """The chips file that the study's predictions wait for, if they do."""
    name = sources_of(planned).fitted_by
    return [paths.result(CHIPS_TOML, name)] if name else []


def calibrated_batches(planned: StudyPlan, suffix: str) -> list[str]:
    """A file of each batch that waits for a calibration."""
    count = len(grid.batches(planned.study.typed(KernelSettings).grid)) if fitted_chips(planned) else 0
    return [paths.cached(f"calibrated/{batch}.{suffix}", planned.study.name) for batch in range(count)]


def fit_record(planned: StudyPlan) -> list[str]:
    """The file that says what came of that calibration."""
    name = sources_of(planned).fitted_by
    return [paths.cached("calibration.json", name)] if name else []


def calibration_record(planned: StudyPlan) -> list[str]:
    """The same file, if the calibration is the study's own."""
    return fit_record(planned) if calibrates(planned.study) else []


def _chip_of(study: Study, studies: Mapping[str, Study]) -> Sources:
    # Every command imports this module, and most have no use for the predictor.
    from opsweep.predict.model.hardware import chips_file, default_chip, load_hardware

    key, settings = f"studies.{study.name}", study.typed(KernelSettings)
    if other := _study_that_fits(study, studies):
        if settings.calibrate:
            raise ConfigError(f"{key}.chips: a study that calibrates cannot start from a calibration of this campaign.")
        sources = _chip_of(other, studies)
        if settings.chip not in (None, sources.chip):
            raise ConfigError(f'{key}.chip: "{other.name}" calibrates {sources.chip}, not {settings.chip}.')
        return sources
    chips = chips_file(Path(settings.chips).expanduser() if settings.chips else None)
    try:
        hardware = load_hardware(settings.chip or default_chip(chips), chips)
    except ValueError as error:
        raise ConfigError(f"{key}.{'chip' if 'unknown chip' in str(error) else 'chips'}: {error}.") from None
    return Sources(chip=hardware.name, chips=str(chips), fitted_by=study.name if settings.calibrate else "")


def _study_that_fits(study: Study, studies: Mapping[str, Study]) -> Study | None:
    """`chips` can name a study, or the file that it writes."""
    chips = study.typed(KernelSettings).chips
    for name, other in studies.items() if chips else ():
        if chips == name or os.path.abspath(chips or "") == os.path.abspath(paths.result(CHIPS_TOML, name)):
            if other.kind != study.kind or not calibrates(other):
                raise ConfigError(
                    f'studies.{study.name}.chips: "{name}" should be a kernel study with "calibrate: true".'
                )
            return other
    return None


def _with_measured(sources: Sources, study: Study, studies: Mapping[str, Study]) -> Sources:
    key, settings = f"studies.{study.name}.measured", study.typed(KernelSettings)
    measured = settings.measured
    if measured is None:
        if settings.calibrate:
            raise ConfigError(f'{key}: is missing, and "calibrate" needs a capture or a sweep to fit the model to.')
        return sources
    if measured not in studies:
        path = os.path.expanduser(measured)
        # A CSV that isn't there yet stops nothing: the prediction is of use before the measurement.
        if not (os.path.exists(path) or path.lower().endswith(".csv")):
            raise ConfigError(
                f"{key}: should be a profiler's file or folder, or a study's name; \"{measured}\" is neither."
            )
        return replace(sources, profiler_csv=path)
    other = studies[measured]
    has = {name for name, files in MEASURED_RESULTS.items() if set(files) <= set(kind_of(other.kind).tables)}
    if "capture" in has and settings.calibrate:
        return replace(sources, capture=measured)
    if "sweep" not in has:
        raise ConfigError(
            f'{key}: "{measured}" is a {other.kind} study; it should be a sweep study, '
            'or a capture study with "calibrate".'
        )
    if not settings.params and not settings.calibrate:
        raise ConfigError(f"{key}: a sweep study is joined on the columns named like the params, but there are none.")
    return replace(sources, sweep=measured, shape=other.typed(Shaped).shape)


def _label(study: Study, studies: Mapping[str, Study]) -> str:
    """Its own, or else that of the measurements that show in it."""
    measured, fitter = studies.get(study.typed(KernelSettings).measured or ""), _study_that_fits(study, studies)
    inherited = f"Measured times: {measured.label}" if measured and measured.label else ""
    return study.label or inherited or (_label(fitter, studies) if fitter else "")
