"""Read and check one side's samples."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import pandas as pd

from opsweep.changes.checked import check
from opsweep.compare.setting import narrowed
from opsweep.compare.source import Source
from opsweep.problems import InputError, Problem
from opsweep.runs.outcome import attempt
from opsweep.samples import REQUIRED, Samples, read_samples


@dataclass(frozen=True)
class Side:
    """`samples` has the REQUIRED columns. It is empty if there is a `fault`, which says why.

    `copies` says, by run, why each of those that repeat another was left out.
    """

    source: Source
    samples: pd.DataFrame
    runs: tuple[str, ...] = ()
    label: str = ""
    fault: str = ""
    tag: str = ""
    kind: str = ""
    conditions: dict[str, str] = field(default_factory=dict)
    copies: dict[str, str] = field(default_factory=dict)


def read_side(source: Source, tag_files: Mapping[str, str] | None = None) -> Side:
    """`tag_files` has the samples of each tag of the study, for a source that asks for one."""

    def read() -> Samples:
        files = tag_files or {}
        if source.tag is not None and source.tag not in files:
            newest = ", ".join(f'"{tag}"' for tag in list(files)[-5:])
            raise InputError(f'has no tag "{source.tag}". Its newest are {newest}.')
        return read_samples(source.path if source.tag is None else files[source.tag])

    return side_of(source, read)


def side_of(source: Source, read: Callable[[], Samples]) -> Side:
    """A side that cannot be used stops nothing: the report names its fault."""

    def work() -> Side:
        own = check(read())
        frame = narrowed(own.frame, source.setting) if source.setting else own.frame
        runs = tuple(frame["run"].unique())
        label, kind = source.label or own.label, source.kind or own.kind
        return Side(source, frame, runs, label, "", own.tag, kind, own.conditions, own.copies)

    side = attempt(work, source.path)
    if isinstance(side, Problem):
        return Side(source, REQUIRED.empty_table().to_pandas(), label=source.label, fault=side.message)
    return side
