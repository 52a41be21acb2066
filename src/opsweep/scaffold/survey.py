"""Look at existing profiler output, and propose the studies for it. Each kind recognises its own files."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from pkgutil import resolve_name

from opsweep.msprof.locate import entries_of, unread_files
from opsweep.problems import InputError, Problem
from opsweep.runs.files import natural
from opsweep.runs.outcome import attempt
from opsweep.runs.recognition import LAST, Found, Listing
from opsweep.section import shorten
from opsweep.text import read_text
from opsweep.workflow.kind import kind_of, kinds

# Folder names that say nothing about a study, which is named after the next one up.
GENERIC = frozenset({"runs", "msprof", "output", "out", "logs", "prof"})
LONGEST_NAME = 40
LABEL_FILE, LONGEST_LABEL = "label.txt", 200


def survey(sources: Sequence[Path]) -> tuple[list[Found], list[Problem]]:
    """The studies for these files and folders, each with a name of its own, and what could not be looked at."""
    studies: list[list[Found]] = []
    skipped = []
    for source in _whole_folders([Path(os.path.abspath(source)) for source in sources]):
        if not source.exists():
            raise InputError("does not exist.", source)
        found = attempt(partial(_studies_in, source, alone=len(sources) == 1), str(source))
        if isinstance(found, Problem):
            skipped.append(found)
            continue
        # A study names those within its own runs.
        rest = Listing(source, ()).without(found)
        unread = [problem for problem in unread_files(str(source)) if rest.is_free(problem.file)]
        if found:
            studies.append(found)
        elif not unread:
            skipped.append(Problem("warning", "holds no msprof or TFLite profiler output.", str(source)))
        skipped += unread
    if not studies:
        raise InputError("\n".join(map(str, skipped)))
    return list(map(_labelled, _named(_joined(_together(studies))))), skipped


def _whole_folders(sources: Sequence[Path]) -> list[Path]:
    """A folder in place of all that it holds, as a shell's `*` lists it. Its parts may be the ranks of one run."""
    named = set(sources)
    whole = {
        folder
        for folder, parts in Counter(source.parent for source in named if source.exists()).items()
        if parts > 1 and parts == sum(not path.name.startswith(".") for path in folder.iterdir())
    }
    return list(
        dict.fromkeys(source.parent if source.parent in whole and source.exists() else source for source in sources)
    )


def _together(by_source: Sequence[list[Found]]) -> Iterator[list[Found]]:
    """Files without runs that were named one by one, such as a model's conversions, are shown to their kind at once."""
    namesakes: dict[object, list[Found]] = {}
    for studies in by_source:
        if len(studies) == 1 and studies[0].name and not studies[0].runs and studies[0].paths:
            namesakes.setdefault((studies[0].kind, studies[0].name), []).append(studies[0])
        else:
            yield studies
    for own in namesakes.values():
        files = [study.paths[0] for study in own]
        yield _studies_in(Path(os.path.commonpath(files)), files) if len(own) > 1 else own


def _studies_in(source: Path, files: Sequence[Path] = (), alone: bool = False) -> list[Found]:
    if not files:
        files = [source] if source.is_file() else [Path(e.path) for e in entries_of(str(source)) if e.is_file()]
    listing = Listing(source, tuple(files), alone=alone)
    studies: list[Found] = []
    recognisers = [resolve_name(name) for kind in kinds() if (name := kind_of(kind).recogniser)]
    for recognise in sorted(recognisers, key=LAST.__contains__):
        found = recognise(listing)
        studies += found
        listing = listing.without(found)
    return studies


def _joined(by_source: Iterable[Sequence[Found]]) -> list[Found]:
    """Runs of one folder that were named one by one form one study. What a kind has set apart stays apart."""
    joined: dict[object, Found] = {}
    for studies in by_source:
        met: Counter[object] = Counter()
        for study in studies:
            alike = (
                study.kind,
                study.name,
                study.subject,
                repr(study.settings),
                frozenset(r.parent for r in study.runs),
            )
            met[alike] += 1
            runs = {*study.runs, *joined.get((alike, met[alike]), study).runs}
            joined[alike, met[alike]] = replace(study, runs=tuple(sorted(runs, key=lambda run: natural(str(run)))))
    return list(joined.values())


def _labelled(study: Found) -> Found:
    """Runs may say what they are, such as synthetic, in a file of their folder."""
    files = dict.fromkeys((run if run.is_dir() else run.parent) / LABEL_FILE for run in study.runs)
    texts = (attempt(partial(read_text, file), str(file)) for file in files if file.is_file())
    labels = dict.fromkeys(shorten(" ".join(text.split()), LONGEST_LABEL) for text in texts if isinstance(text, str))
    label = "; ".join(filter(None, labels))
    return replace(study, settings={"label": label, **study.settings}) if label else study


def _named(studies: Iterable[Found]) -> Iterator[Found]:
    used: set[str] = set()
    for study in studies:
        folders = (part for path in study.paths for part in reversed(path.parent.parts[1:]))
        wanted = study.name or next((folder for folder in folders if folder.lower() not in GENERIC), "")
        stem = re.sub(r"[^\w-]+", "_", wanted).strip("_-")[:LONGEST_NAME].rstrip("_-") or "study"
        name = next(name for n in count(1) if (name := f"{stem}_{n}" if n > 1 else stem) not in used)
        used.add(name)
        yield replace(study, name=name)
