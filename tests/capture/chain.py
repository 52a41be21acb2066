"""The capture chain without Snakemake."""

from opsweep.capture.config import CaptureSettings
from opsweep.capture.merge import merge_captures
from opsweep.capture.summarise import summarise_capture
from opsweep.config.study import Study
from opsweep.msprof.run_files import locate_any, locate_run
from opsweep.runs.analysis import Analysis
from opsweep.runs.model import Run, StudyPlan
from opsweep.runs.outcome import RunOutcome

STUDY = Study("study", "capture", {"label": "Synthetic"})


def summarise(path, **settings):
    located = locate_run(Run(path.name, "key", (str(path),)), [], locate_any)
    analysis = summarise_capture(located, CaptureSettings(**settings))
    return Analysis(
        RunOutcome(analysis.outcome.problems, analysis.outcome.origin, path.name, str(path)), analysis.tables
    )


def merge(*paths, **settings):
    return merge_captures(StudyPlan(STUDY), [summarise(path, **settings) for path in paths])


def messages(merged):
    return [problem.message for problem in merged.ledger.problems]


def rows(frame, *columns):
    return list(frame[list(columns)].itertuples(index=False, name=None))
