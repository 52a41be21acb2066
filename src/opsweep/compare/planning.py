"""Where the two sides of a comparison come from."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

from opsweep import records
from opsweep.compare.config import CompareSettings, SideSettings
from opsweep.config.study import Study, as_list
from opsweep.evidence.sources import ROLES, refuse_results, sampled_study
from opsweep.problems import ConfigError
from opsweep.runs.files import fingerprint
from opsweep.runs.model import StudyPlan
from opsweep.runs.repeats import looks
from opsweep.workflow.kind import SAMPLES
from opsweep.workflow.paths import result


@dataclass(frozen=True)
class Source:
    """One side, as the config calls it. `kind` is empty for a saved file, and `tag` None unless one was asked for."""

    role: str
    name: str
    path: str
    kind: str = ""
    setting: tuple[str, ...] = ()
    tag: str | None = None


def sources_of(planned: StudyPlan) -> list[Source]:
    return [records.convert(planned.extra[role], Source) for role in ROLES]


def plan(study: Study, studies: Mapping[str, Study]) -> StudyPlan:
    """A saved file is no input of the rule, which would go by its mtime and stop the campaign if it is missing."""
    settings = study.typed(CompareSettings)
    baseline, candidate = sources = [
        _source(role, getattr(settings, role), studies, f"studies.{study.name}.{role}") for role in ROLES
    ]
    if baseline.kind and candidate.kind and baseline.kind != candidate.kind:
        raise ConfigError(
            f'studies.{study.name}.candidate: should be a {baseline.kind} study, like "{baseline.name}"; '
            f'"{candidate.name}" is a {candidate.kind} study, so no item would match.'
        )
    judged = tuple(source.name for source in sources if source.kind and source.tag is None)
    most_looks = max((len(looks(studies[name])) for name in judged), default=1)
    return StudyPlan(
        study,
        reads=fingerprint(source.path for source in sources if not source.kind),
        extra={source.role: vars(source) for source in sources} | {"looks": most_looks},
        judges=judged,
        follows=tuple(source.name for source in sources if source.tag is not None),
    )


def words_of(setting: str | list[str] | None) -> tuple[str, ...]:
    return tuple(word.strip() for text in as_list(setting) for word in text.split(",") if word.strip())


def _source(role: str, given: str | SideSettings, studies: Mapping[str, Study], key: str) -> Source:
    side = SideSettings(study=given) if isinstance(given, str) else given
    path, words = os.path.expanduser(side.study), words_of(side.setting)
    if study := sampled_study(side.study, studies, key, os.path.isfile(path)):
        tag = None if side.tag is None else str(side.tag)
        return Source(role, study.name, result(SAMPLES, study.name), study.kind, words, tag)
    refuse_results([path], studies, key)
    if side.tag is not None:
        raise ConfigError(f"{key}.tag: applies only to a study; a saved file holds one tag.")
    return Source(role, side.study, path, setting=words)
