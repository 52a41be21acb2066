"""What `init --from` shows to each kind of study, and what the kind answers."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from opsweep.runs.files import natural


@dataclass(frozen=True)
class Found:
    """A study for existing output. Paths are absolute.

    Without a `name`, the study is named after the folder of its runs. `settings` are further keys of its config
    section, where a Path is written as a run is. `hint` becomes the comment above the section. Runs of one folder that
    the user names one by one are joined into a study only if their `subject` is the same.
    """

    name: str
    kind: str
    runs: tuple[Path, ...]
    settings: Mapping[str, Any] = field(default_factory=dict)
    hint: str = ""
    subject: str = ""

    @property
    def paths(self) -> tuple[Path, ...]:
        """Its runs, and the files that its settings name."""
        return (*self.runs, *_paths_in(self.settings))


@dataclass(frozen=True)
class Listing:
    """A file or folder that the user named, and those of its files that no earlier kind has `taken`.

    `alone` says that the user named nothing else, so that no study needs a `subject`.
    """

    source: Path
    files: tuple[Path, ...]
    taken: frozenset[Path] = frozenset()
    alone: bool = False

    def is_free(self, path: str | Path) -> bool:
        return not self.taken or self.taken.isdisjoint((Path(path), *Path(path).parents))

    def without(self, studies: Iterable[Found]) -> "Listing":
        rest = replace(self, taken=self.taken.union(*(study.paths for study in studies)))
        return replace(rest, files=tuple(filter(rest.is_free, self.files)))


Recogniser = Callable[[Listing], Sequence[Found]]
LAST: set[Recogniser] = set()


def asked_last(recognise: Recogniser) -> Recogniser:
    """Mark a recogniser that would also take other kinds' files, so that it gets only what they leave."""
    LAST.add(recognise)
    return recognise


def by_folder(kind: str, runs: Iterable[Path], hint: str = "") -> list[Found]:
    """A study for each folder of runs."""
    folders: dict[Path, list[Path]] = defaultdict(list)
    for run in sorted(set(runs), key=lambda run: natural(str(run))):
        folders[run.parent].append(run)
    return [Found("", kind, tuple(together), hint=hint) for together in folders.values()]


def _paths_in(value: object) -> Iterator[Path]:
    if isinstance(value, Path):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for inner in value.values() if isinstance(value, Mapping) else value:
            yield from _paths_in(inner)
