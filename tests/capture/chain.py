"""The capture chain without Snakemake."""

from opsweep.campaign.analysis import Analysis
from opsweep.campaign.model import Run, Study, StudyPlan
from opsweep.campaign.outcome import Outcome
from opsweep.capture.merge import merge_captures
from opsweep.capture.summarise import summarise_capture
from opsweep.msprof.located import locate_any, locate_run

STUDY = Study("study", "capture", {"label": "Synthetic"})


def summarise(path):
    analysis = summarise_capture(locate_run(Run(path.name, "key", (str(path),)), [], locate_any))
    return Analysis(Outcome(analysis.outcome.problems, analysis.outcome.origin, path.name, str(path)), analysis.tables)


def merge(*paths):
    return merge_captures(StudyPlan(STUDY), [summarise(path) for path in paths])


def messages(merged):
    return [problem.message for problem in merged.ledger.problems]


def rows(frame, *columns):
    return list(frame[list(columns)].itertuples(index=False, name=None))
