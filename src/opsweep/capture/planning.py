"""Which runs a capture study has."""

from collections.abc import Mapping

from opsweep.config.study import Study
from opsweep.msprof.command import check_placeholders
from opsweep.msprof.locate import capture_files
from opsweep.runs.imported import imported_runs
from opsweep.runs.measured import measured_runs
from opsweep.runs.model import StudyPlan
from opsweep.runs.tags import tagged_plan


def plan(study: Study, studies: Mapping[str, Study]) -> StudyPlan:
    runs, problems = imported_runs(study, capture_files)
    if "profile" in study.settings:
        check_placeholders(study)
        runs += measured_runs(study, capture_files)
    return tagged_plan(study, runs, problems, capture_files)
