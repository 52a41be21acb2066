"""What every kind's merge step does around the kind's own merge: tags, samples and the study's outcome."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import pandas as pd

from opsweep import records
from opsweep.config.study import Study
from opsweep.runs.model import StudyPlan
from opsweep.runs.outcome import StudyOutcome
from opsweep.runs.series import with_rounds
from opsweep.samples import Samples, write_samples
from opsweep.tables.write import write_csv
from opsweep.workflow.cache import RunCache
from opsweep.workflow.kind import Kind, kind_of, output_name


class Merged(Protocol):
    """What a kind's merge returns. It also has each of the kind's CSV tables, as a frame named like the file."""

    @property
    def samples(self) -> pd.DataFrame: ...

    @property
    def ledger(self) -> StudyOutcome: ...


@dataclass(frozen=True)
class Sampled:
    """The least that a merge may return under `samples_only`."""

    samples: pd.DataFrame
    ledger: StudyOutcome


def samples_of(merged: Merged, study: Study) -> Samples:
    return Samples.of(merged.samples, merged.ledger, merged.ledger.label(study), study.kind)


def write_tables(merged: Merged, kind: Kind, output: Mapping[str, str]) -> None:
    """Those of the kind's CSV tables that the merge gave as frames. `output` has their paths, by name."""
    for name in (output_name(file) for file in kind.tables if file.endswith(".csv")):
        if isinstance(frame := getattr(merged, name, None), pd.DataFrame):
            write_csv(frame, output[name])


def merge_study(params: Any, output: Any) -> Any:
    """Merge the tag that is shown, write its tables, `samples` and `ledger`, and return what the kind's merge did.

    `params` has the rule's `planned`, `cache` and `all_tags`. With `all_tags`, other tags get their samples too.
    """
    cache: RunCache = params.cache
    kind = kind_of(params.planned.study.kind)
    form = kind.steps[-1].form

    def merged_into(planned: StudyPlan, samples: str) -> Any:
        merged = kind.merge.call(planned, [cache.load(form, run) for run in planned.runs])
        write_samples(samples_of(merged, planned.study), samples)
        return merged

    for alone, samples in cache.other_tags(params.planned) if params.all_tags else ():
        if not os.path.exists(samples):
            merged_into(alone, samples)
    planned = with_rounds(params.planned)
    merged = merged_into(planned, output.samples)
    write_tables(merged, kind, output)
    if params.all_tags:
        with records.replacing(cache.samples_file(planned, planned.runs, planned.tag)) as partial:
            shutil.copyfile(output.samples, partial)
    records.save(output.ledger, merged.ledger)
    return merged
