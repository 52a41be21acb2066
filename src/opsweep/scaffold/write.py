"""Write a campaign folder, without touching anything that is in it."""

import glob
import os
import shutil
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from string import Template

import yaml

from opsweep import records
from opsweep.home import workflow_folder
from opsweep.problems import InputError

HERE = Path(__file__).parent
HINTS = {
    "sweep": "Set warmup and cycles unless the harness used 10 and 3, and kernel if it launches others too",
    "capture": "Runs are pooled as repeats of one job; give other jobs a study each",
    "tflite": "Add model (the .tflite file) and layers (its Keras JSON) to see time by layer",
}


@dataclass(frozen=True)
class Found:
    """A study for existing output. `runs` are absolute paths."""

    name: str
    kind: str
    runs: tuple[Path, ...]


def write_example(folder: Path) -> Path:
    _refuse_existing(folder / "config/config.yaml", folder / "cpu_sweep")
    shutil.copytree(
        workflow_folder() / "examples/cpu_sweep", folder / "cpu_sweep", ignore=shutil.ignore_patterns("__pycache__")
    )
    return _write_config(folder, (HERE / "example.yaml").read_text(encoding="utf-8"))


def write_campaign(folder: Path, studies: Sequence[Found]) -> Path:
    _refuse_existing(folder / "config/config.yaml")
    sections = []
    for study in studies:
        section = {study.name: {"kind": study.kind, "runs": _patterns(study.runs, Path(os.path.abspath(folder)))}}
        text = yaml.safe_dump(section, sort_keys=False, allow_unicode=True, width=1000)
        sections.append(textwrap.indent(f"# {HINTS[study.kind]}.\n{text}", "  "))
    return _write_config(folder, "\n".join(sections))


def _patterns(runs: Sequence[Path], campaign: Path) -> list[str]:
    """A glob where the runs are all that their folder holds, so that new ones are picked up too."""

    def pattern(path: Path) -> str:
        return glob.escape(str(path.relative_to(campaign) if path.is_relative_to(campaign) else path))

    parent = runs[0].parent
    siblings = {path for path in parent.iterdir() if not path.name.startswith(".")}
    if siblings == set(runs) and not campaign.is_relative_to(parent):
        return [f"{pattern(parent)}/*"]
    return [pattern(run) for run in runs]


def _write_config(folder: Path, studies: str) -> Path:
    template = Template((HERE / "campaign.yaml").read_text(encoding="utf-8"))
    records.write_text(folder / "config/config.yaml", template.substitute(studies=studies))
    return folder / "config/config.yaml"


def _refuse_existing(*paths: Path) -> None:
    for path in paths:
        if path.exists():
            raise InputError("already exists, and was left as it is. Choose another folder.", path)
