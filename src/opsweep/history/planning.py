"""Where a history's tags come from: a study of the campaign, or saved samples."""

import glob
import os
from collections.abc import Callable, Mapping
from pathlib import PurePath

from opsweep.config.study import Study, as_list
from opsweep.evidence.sources import refuse_results, sampled_study
from opsweep.history.config import HistorySettings
from opsweep.problems import Problem
from opsweep.runs.files import expand, fingerprint
from opsweep.runs.model import StudyPlan


def plan(study: Study, studies: Mapping[str, Study]) -> StudyPlan:
    of, key = study.typed(HistorySettings).of, f"studies.{study.name}.of"
    if isinstance(of, str):
        is_file = glob.escape(of) != of or os.path.exists(os.path.expanduser(of))
        if sampled_study(of, studies, key, is_file):
            return StudyPlan(study, follows=(of,), judges=(of,))
    found = expand(as_list(of), key)
    inside = [os.path.join(glob.escape(path), name) for path in found for name in ("*.parquet", "*.csv")]
    files = expand([*inside, *filter(os.path.isfile, found)], key)
    refuse_results(files, studies, key)
    nothing = Problem("warning", '"of" matches no file. Relative paths start at the campaign folder.')
    return StudyPlan(study, (), () if files else (nothing,), fingerprint(files), {"files": _tagged(files)})


def tag_files(planned: StudyPlan, tag_samples: Callable[[str], dict[str, str]]) -> dict[str, str]:
    """Each tag's samples."""
    return tag_samples(planned.follows[0]) if planned.follows else dict(planned.extra["files"])


def _tagged(files: list[str]) -> list[tuple[str, str]]:
    """A file's stem is its tag. Where stems repeat, as in nights/*/samples.parquet, its folder's name is."""
    paths = [PurePath(os.fsencode(file).decode(errors="backslashreplace")) for file in files]
    choices = ([path.stem for path in paths], [path.parent.name for path in paths], [str(path) for path in paths])
    return list(zip(next(tags for tags in choices if len(set(tags)) == len(tags)), files, strict=True))
