"""Where the two sides of a comparison come from."""

import difflib
import os
from collections.abc import Mapping
from dataclasses import dataclass

from opsweep.config.study import Study
from opsweep.problems import ConfigError
from opsweep.runs.files import fingerprint
from opsweep.runs.model import StudyPlan
from opsweep.workflow.paths import result

ROLES = ("baseline", "candidate")
SAMPLED_KINDS = ("sweep", "capture", "tflite")
SAMPLES = "samples.parquet"


@dataclass(frozen=True)
class Source:
    """One side. `name` is what the config calls it, and `kind` is empty for a saved file."""

    role: str
    name: str
    path: str
    kind: str = ""
    label: str = ""


def plan(study: Study, studies: Mapping[str, Study]) -> StudyPlan:
    """A saved file is no input of the rule, which would go by its mtime and stop the campaign if it is missing."""
    baseline, candidate = sources = [_source(study, role, studies) for role in ROLES]
    if baseline.kind and candidate.kind and baseline.kind != candidate.kind:
        raise ConfigError(
            f'studies.{study.name}.candidate: should be a {baseline.kind} study, like "{baseline.name}"; '
            f'"{candidate.name}" is a {candidate.kind} study, so no item would match.'
        )
    saved = [source.path for source in sources if not source.kind]
    return StudyPlan(study, reads=fingerprint(saved), extra={source.role: vars(source) for source in sources})


def sources_of(planned: StudyPlan) -> list[Source]:
    """The baseline and the candidate."""
    return [Source(**planned.extra[role]) for role in ROLES]


def awaited(planned: StudyPlan) -> list[str]:
    """The samples that other studies of the campaign have to write first."""
    return [source.path for source in sources_of(planned) if source.kind]


def _source(study: Study, role: str, studies: Mapping[str, Study]) -> Source:
    name, key = study.settings[role], f"studies.{study.name}.{role}"
    sampled = [other.name for other in studies.values() if other.kind in SAMPLED_KINDS]
    if name in sampled:
        return Source(role, name, result(SAMPLES, name), studies[name].kind, studies[name].label)
    if name in studies:
        raise ConfigError(f'{key}: should be a sweep, capture or tflite study; "{name}" is a {studies[name].kind} one.')
    path = os.path.expanduser(name)
    if not path.endswith(".parquet") and not os.path.isfile(path):
        close = difflib.get_close_matches(name, sampled, n=1)
        advice = f'Did you mean "{close[0]}"?' if close else f"Studies with samples: {', '.join(sampled) or 'none'}."
        raise ConfigError(f'{key}: should name a study or a .parquet file; found "{name}". {advice}')
    for other in sampled:
        if os.path.realpath(path) == os.path.realpath(result(SAMPLES, other)):
            raise ConfigError(
                f'{key}: {name} is rewritten whenever the study "{other}" changes. Name the study, or keep a copy of '
                "the file outside results/."
            )
    return Source(role, name, path)
