"""The compare step: read a study's two sides, and hold them against each other."""

from collections.abc import Mapping, Sequence

from opsweep.compare.answer import Compared, answer_of
from opsweep.compare.config import CompareSettings
from opsweep.compare.planning import Source, sources_of
from opsweep.config.study import Study
from opsweep.evidence.checked import Checked
from opsweep.evidence.comparison import compare_sides, side_of
from opsweep.evidence.names import by_setting
from opsweep.evidence.words import some_of
from opsweep.runs.model import StudyPlan


def compare(planned: StudyPlan, tag_files: Mapping[str, Mapping[str, str]] | None = None) -> Compared:
    """`tag_files` has the samples of each tag, for the studies that the plan follows."""
    sources = sources_of(planned)
    sides = [_side(source, (tag_files or {}).get(source.name, {})) for source in sources]
    return compare_with(planned.study, sources, sides, planned.extra["looks"], planned.stale)


def compare_with(
    study: Study, sources: Sequence[Source], sides: Sequence[Checked], looks: int = 1, gaps: Sequence[str] = ()
) -> Compared:
    settings, (old, new) = study.typed(CompareSettings), sides
    if any(source.setting for source in sources):
        old, new = by_setting(old, new)
    found = compare_sides(old, new, settings.threshold, settings.fail_on, looks, settings.any_host, gaps)
    return answer_of(study, found, list(zip(sources, found.sides, strict=True)))


def _side(source: Source, files: Mapping[str, str]) -> Checked:
    if source.tag is not None and source.tag not in files:
        return Checked(fault=f'has no tag "{source.tag}". Its newest are {some_of(reversed(list(files)))}.')
    return side_of(source.path if source.tag is None else files[source.tag], source.setting)
