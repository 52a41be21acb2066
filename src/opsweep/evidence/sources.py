"""The studies and files whose samples a comparison or a history reads."""

import difflib
import os
from collections.abc import Collection, Mapping

from opsweep.config.study import Study
from opsweep.problems import ConfigError
from opsweep.runs.model import StudyPlan
from opsweep.workflow.kind import SAMPLES, kind_of, kinds
from opsweep.workflow.paths import cached, result

ROLES = ("baseline", "candidate")


def sampled_study(name: str, studies: Mapping[str, Study], key: str, is_file: bool) -> Study | None:
    """The study that the config's `key` names, or None if it names saved samples, as `is_file` says that it may."""
    sampled = [study.name for study in studies.values() if kind_of(study.kind).has_samples]
    if name in sampled:
        return studies[name]
    if name in studies:
        *others, last = (kind for kind in kinds() if kind_of(kind).has_samples)
        found = studies[name].kind
        raise ConfigError(f'{key}: should be a {", ".join(others)} or {last} study; "{name}" is a {found} one.')
    if not is_file and not name.endswith((".parquet", ".csv")):
        close = difflib.get_close_matches(name, sampled, n=1)
        advice = f'Did you mean "{close[0]}"?' if close else f"Studies with samples: {', '.join(sampled) or 'none'}."
        raise ConfigError(f'{key}: should name a study or a samples file; found "{name}". {advice}')
    return None


def awaited(planned: StudyPlan) -> list[str]:
    """A study's samples are written after those of all its other tags, and its key changes with any of those."""
    samples = [result(SAMPLES, name) for name in dict.fromkeys([*planned.judges, *planned.follows])]
    return samples + [cached("plan.key", name) for name in planned.follows]


def timer_step_us(named: Collection[str]) -> float:
    """The coarsest timer's step of these kinds. For files that name no kind, it is the finest of any."""
    own = [kind_of(name).timer_step_us for name in named if name in kinds()]
    return max(own) if own else min(kind.timer_step_us for kind in map(kind_of, kinds()) if kind.has_samples)


def has_settings(kind: str) -> bool:
    return kind in kinds() and kind_of(kind).has_settings


def refuse_results(paths: list[str], studies: Mapping[str, Study], key: str) -> None:
    """A study's own samples may be rewritten while they are read, as nothing would wait for them."""
    results = {os.path.realpath(result(SAMPLES, name)): name for name in studies}
    for path in paths:
        if other := results.get(os.path.realpath(path)):
            raise ConfigError(
                f'{key}: {path} is rewritten whenever the study "{other}" changes. Name the study, or keep a copy of '
                "the file outside results/."
            )
