"""The sides of `opsweep compare`, straight from profiler output or saved samples: no config, cache or Snakemake."""

import glob
import json
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from typing import Any

from opsweep.compare.planning import Source
from opsweep.config.study import Study, as_list
from opsweep.evidence.checked import Checked
from opsweep.evidence.comparison import side_of
from opsweep.evidence.names import by_setting
from opsweep.evidence.sources import has_settings
from opsweep.problems import InputError, Problem
from opsweep.runs.files import expand
from opsweep.runs.recognition import Found
from opsweep.samples import Samples, is_samples, read_samples
from opsweep.scaffold.survey import survey
from opsweep.workflow.direct import sampled, sampled_in_turns
from opsweep.workflow.kind import SAMPLES, kind_of
from opsweep.workflow.plan import read_studies


def read_sides(
    sources: Sequence[Source], kind: str | None, settings: Mapping[str, Any]
) -> tuple[list[Checked], list[Problem]]:
    """The sides, and the problems of their runs. `settings` are those of a study, for sides of profiler output."""
    saved, found, problems = {}, {}, []
    for source in sources:
        if file := _saved_samples(source.path):
            saved[source.path] = read_samples(file)
        elif source.path not in found:
            found[source.path], skipped = survey([Path(p) for p in expand([source.path], source.role) or [source.path]])
            problems += skipped
    chosen = _common_kind(found, saved, kind)
    samples = dict(saved)
    of_kind = {path: [study for study in studies if study.kind == chosen] for path, studies in found.items()}
    read = {path: sampled(_pooled(own, settings)) for path, own in of_kind.items() if _has_runs(own)}
    measured = _measured({path: own for path, own in of_kind.items() if path not in read}, settings)
    for path, (taken, own) in (read | measured).items():
        samples[path] = taken
        problems += [replace(problem, file=path if path in measured else problem.file or path) for problem in own]
    sides = [side_of(samples[source.path], source.setting) for source in sources]
    # Two profiles of one setting each are meant to be held against each other, such as the CPU's and the GPU's.
    return list(by_setting(*sides)) if has_settings(chosen) else sides, problems


def _saved_samples(path: str) -> str | None:
    """The samples file that a path stands for: itself, or the one among a study's results."""
    inside = os.path.join(path, SAMPLES)
    if not is_samples(path):
        return inside if os.path.isfile(inside) else None
    file, *others = expand([path], path) or [path]
    if others:
        raise InputError(f"matches {len(others) + 1:,} samples files. Give one, or follow them in a history.", path)
    return file


def _common_kind(found: Mapping[str, Sequence[Found]], saved: Mapping[str, Samples], asked: str | None) -> str:
    """The one kind that every side has. Saved samples need not name theirs."""
    held = {path: {samples.kind} for path, samples in saved.items() if samples.kind}
    for path, studies in found.items():
        timed = [study for study in studies if kind_of(study.kind).has_samples]
        held[path] = {study.kind for study in timed if study.runs or not _has_runs(timed)}
    shared = set.intersection(*held.values(), *([{asked}] if asked else [])) if held else {""}
    if len(shared) == 1:
        return shared.pop()
    holds = [f"{path} holds {' and '.join(sorted(own)) or 'no timed'} runs" for path, own in held.items()]
    advice = "Choose one with --kind." if shared else f"Both sides should be {asked or 'the same kind of'} runs."
    raise InputError(f"{', and '.join(holds)}. {advice}")


def _has_runs(studies: Sequence[Found]) -> bool:
    return any(study.runs for study in studies)


def _measured(
    sides: Mapping[str, Sequence[Found]], given: Mapping[str, Any]
) -> dict[str, tuple[Samples, tuple[Problem, ...]]]:
    """Sides without runs, such as two models, are measured in turns. Their runs are not kept."""
    if not sides:
        return {}
    given = {key: Path(one) if isinstance(one, str) and os.path.isfile(one) else one for key, one in given.items()}
    studies = [_pooled(own, given, os.path.abspath, f"side{place}") for place, own in enumerate(sides.values())]
    with tempfile.TemporaryDirectory(prefix="opsweep-") as scratch, chdir(scratch):
        return dict(zip(sides, sampled_in_turns(studies), strict=True))


def _near(path: str | Path) -> str:
    return min(str(path), os.path.relpath(path), key=len)


def _pooled(
    studies: Sequence[Found], given: Mapping[str, Any], spell: Callable[[Any], str] = _near, name: str = "side"
) -> Study:
    """One study of all the runs and files of these, which are of one kind. A `given` key may be `profile.KEY`."""
    section: dict[str, Any] = {"kind": studies[0].kind}
    for study in studies:
        for key, value in {"runs": [glob.escape(str(run)) for run in study.runs], **study.settings}.items():
            if key == "runs" or all(isinstance(one, Path) for one in as_list(value)):
                value = list(dict.fromkeys([*as_list(section.get(key)), *map(spell, as_list(value))]))
                value = value[0] if key != "runs" and len(value) == 1 else value
            section[key] = value
    if _has_runs(studies):
        section.pop("profile", None)  # a model that lies among logs is not measured unasked
    for key, value in given.items():
        outer, dot, inner = key.partition(".")
        section[outer] = {**section.get(outer, {}), inner: value} if dot else value
    plain = json.loads(json.dumps({key: value for key, value in section.items() if value != []}, default=spell))
    return replace(read_studies({"studies": {"side": plain}})["side"], name=name)
