"""The contract of a study kind. Each declares itself as `KIND` in opsweep/<kind>/kind.py."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from opsweep.config.study import Study
from opsweep.runs.model import StudyPlan

SAMPLES = "samples.parquet"


@dataclass(frozen=True, kw_only=True)
class Kind:
    """The Snakefile imports this, so what needs pandas is named as "module:function" and imported on use.

    `settings` is the dataclass that `Study.typed` fills. `steps` are the per-run rules, in order, and `merge` is the
    rule that writes the `tables`, which are files in results/STUDY/, or folders if they end in a slash. `main_tables`
    go into Snakemake's own report too. `optional` gives the further outputs that a study's settings ask for.
    `locator` makes, from a study, the function that finds a run's files for locate_op_summary. `recogniser` finds the
    kind's runs for `opsweep init --from`. A kind with samples has a `timer_step_us`, below which a time gets no ratio,
    and a module `sampler`, which gives them to `opsweep compare`.
    """

    settings: type
    plan: Callable[[Study, Mapping[str, Study]], StudyPlan]
    merge: str
    tables: tuple[str, ...]
    figures: tuple[str, ...]
    steps: tuple[str, ...] = ()
    main_tables: tuple[str, ...] = ()
    optional: Callable[[Study], Sequence[str]] = lambda study: ()
    locator: str = ""
    recogniser: str = ""
    timer_step_us: float = 0.0

    @property
    def has_samples(self) -> bool:
        return SAMPLES in self.tables

    def outputs(self, study: Study) -> list[str]:
        """All that the study leaves in results/STUDY/."""
        pictures = [f"{name}.{form}" for name in self.figures for form in ("png", "svg")]
        return [name.rstrip("/") for name in (*self.tables, *self.optional(study), *pictures)]


def kind_of(name: str) -> Kind:
    return importlib.import_module(f"opsweep.{name}.kind").KIND


def output_name(file: str) -> str:
    """What rules and scripts call a result file: `best` for best.csv, and `steps_md` for steps.md."""
    stem, _, ending = file.rstrip("/").lower().partition(".")
    return stem if ending in ("", "csv", "parquet", "json") else f"{stem}_{ending}"
