"""Which runs a capture study has."""

from collections.abc import Mapping

from opsweep.campaign.discover import imported_runs
from opsweep.campaign.model import Study, StudyPlan
from opsweep.campaign.schedule import measured_runs
from opsweep.msprof.command import check_placeholders
from opsweep.msprof.locate import capture_files


def plan(study: Study, studies: Mapping[str, Study]) -> StudyPlan:
    runs, problems = imported_runs(study, capture_files)
    if "profile" in study.settings:
        check_placeholders(study)
        runs += measured_runs(study, capture_files)
    return StudyPlan(study, tuple(runs), tuple(problems))
