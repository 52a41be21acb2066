"""Find captures among existing files, for `init --from`: a job's ranks are one run, and a program is one study."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from os.path import commonpath
from pathlib import Path

from opsweep.capture.runs.kinship import Process, Program, is_one_job
from opsweep.msprof.find.names import CAPTURE_FOLDER, MERGED, TORCH, TORCH_FOLDER, function_of, table_of
from opsweep.msprof.find.survey import captures_in
from opsweep.records import digest
from opsweep.runs.recognition import Found, Listing, asked_last
from opsweep.section import named

POOLED = "These runs launch the same ops, and are pooled as repeats"
ALONE = "One run. Add repeats of it to see how much the times vary"
SPLIT_JOB = "Other ranks of this job lie beside it, among other captures. Give each job a folder to see them together"
FEW_OPS = 20


@dataclass(frozen=True, eq=False)
class _Job:
    """`path` is the innermost path that holds all its ranks, and `top` the outermost that holds nothing else."""

    path: Path
    top: Path
    ranks: tuple[Process, ...]

    @property
    def program(self) -> Program | None:
        programs = [rank.program for rank in self.ranks if rank.program]
        return Program.of_ranks(programs) if programs else None


@asked_last
def recognise(listing: Listing) -> list[Found]:
    captures = captures_in(listing.source)
    taken = [Path(capture.folder) for capture in captures if not listing.is_free(capture.folder)]
    read = len(captures) > 1 or not listing.alone  # launches only tell how captures belong together
    processes = [Process.of(capture, read) for capture in captures if listing.is_free(capture.folder)]
    copies = _copies(processes)
    folders: dict[Path, list[_Job]] = defaultdict(list)
    for job in _jobs(listing.source, [one for one in processes if one not in copies], taken):
        folders[job.top.parent].append(job)
    return [study for jobs in folders.values() for study in _studies(jobs, copies)]


def _copies(processes: Sequence[Process]) -> dict[Process, Process]:
    """Tables that lie loose beside the capture that they repeat, each with that capture."""
    beside: dict[Path, list[Process]] = defaultdict(list)
    for process in processes:
        for folder in {Path(process.capture.folder), Path(process.capture.folder).parent}:
            beside[folder].append(process)
    copies: dict[Process, Process] = {}
    for loose in processes:
        for other in beside[Path(loose.capture.ops[0].files[0]).parent] if loose.capture.ops else ():
            if other is not loose and other not in copies and loose not in copies and loose.repeats(other):
                copies[loose] = other
    return copies


def _jobs(place: Path, processes: Sequence[Process], taken: Sequence[Path]) -> Iterator[_Job]:
    """The outermost folders, from `place` down, whose captures are one job. Another kind has the `taken` captures."""
    if processes and not taken and is_one_job(processes):
        yield _Job(Path(commonpath([process.capture.folder for process in processes])), place, tuple(processes))
        return
    below: dict[Path, list[Process]] = defaultdict(list)
    for process in processes:
        if parts := Path(process.capture.folder).relative_to(place).parts:
            below[place / parts[0]].append(process)
        else:  # its folder holds other captures too, so its own files stand for it
            own = Path(process.capture.files[0]) if process.capture.files else place
            own = own.parent if own.parent.name in (MERGED, TORCH) else own
            yield _Job(own, own, (process,))
    for inner, own_processes in below.items():
        yield from _jobs(inner, own_processes, [path for path in taken if path.is_relative_to(inner)])


def _studies(jobs: Sequence[_Job], copies: dict[Process, Process]) -> Iterator[Found]:
    """For the jobs of one folder."""
    split = _split_ranks(jobs)
    groups = _repeats(jobs, split)
    for group in groups:
        program, first = group[0].program or Program(), group[0]
        name = ""
        if groups[1:]:
            by_user = not (CAPTURE_FOLDER.fullmatch(first.top.name) or TORCH_FOLDER.fullmatch(first.top.name))
            by_user &= not (group[1:] or table_of(first.top.name) or first.top.name in (MERGED, TORCH))
            name = first.top.name if by_user else _name(first.top.parent.name, program.main_op)
        hint = SPLIT_JOB if first in split else POOLED if group[1:] else ALONE
        own = {rank for job in group for rank in job.ranks}
        for copy in (copy for copy, original in copies.items() if original in own):
            hint += f".\n{named(Path(copy.capture.files[0]).name)} beside it holds the same tasks, so it is left out"
        runs = tuple(job.top if group[1:] else job.path for job in group)
        ops = program.launches if len(program.launches) <= FEW_OPS else {op for op, _ in program.launches}
        yield Found(name, "capture", runs, hint=hint, subject=digest(sorted(ops)))


def _name(folder: str, op: str) -> str:
    """For one of several programs in a folder: its first word, and the op that takes longest."""
    return "_".join([*re.findall(r"[^\W_]+", folder)[:1], function_of(op) or "no_kernels"])


def _split_ranks(jobs: Sequence[_Job]) -> set[_Job]:
    """Ranks that no folder holds by themselves. Neighbours in time are compared, so that many runs stay quick."""
    alone = [job for job in jobs if len(job.ranks) == 1 and job.path == job.top and job.ranks[0].communicates]
    alone.sort(key=lambda job: job.ranks[0].devices[0].span_ns or (0, 0))
    return {job for pair in pairwise(alone) if pair[0].ranks[0].is_fellow_rank(pair[1].ranks[0]) for job in pair}


def _repeats(jobs: Sequence[_Job], split: set[_Job]) -> list[list[_Job]]:
    """Jobs side by side pool if they are of one program. So do r1/PROF_A and r2/PROF_B, but not old/ and new/."""
    groups: dict[object, list[tuple[Program, list[_Job]]]] = defaultdict(list)
    unread: dict[object, list[_Job]] = defaultdict(list)
    for job in jobs:
        seen = job.ranks[0].devices[0]
        key = (
            re.sub(r"\d+", "#", job.top.name) if job.path != job.top else "",
            (seen.host, seen.device, seen.capture.rank) if job in split else None,
        )
        if (program := job.program) is None:
            unread[key].append(job)
        elif same := next((members for other, members in groups[key] if program.is_like(other)), None):
            same.append(job)
        else:
            groups[key].append((program, [job]))
    # A run that can't be read yet goes with the only program there is, whose study then names it.
    for place in [key for key in unread if len(groups[key]) == 1]:
        groups[place][0][1].extend(unread.pop(place))
    return [members for alike in groups.values() for _, members in alike] + list(unread.values())
