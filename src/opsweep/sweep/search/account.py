"""Say what a search spent, what it did not measure, and what went wrong."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from opsweep.config.study import Study
from opsweep.problems import Problem, plural
from opsweep.runs.analysis import Analysis
from opsweep.runs.model import StudyPlan
from opsweep.section import named
from opsweep.sweep.config import SweepSettings
from opsweep.sweep.search.history import cause_of, replay
from opsweep.sweep.search.progress import Progress
from opsweep.sweep.search.space import Indices, Space
from opsweep.sweep.table.tilings import describe
from opsweep.tables.write import read_result, write_csv

ROUNDS = ["round", "stage", "outcome", "shapes", "candidates", "measured", "launches", "launches_share", "spent_share"]
ROUNDS += ["improved", "lowest_us", "excess", "run"]
MAX_NAMED = 10


def write_account(
    planned: StudyPlan, analyses: Sequence[Analysis], rounds_csv: str, unmeasured_csv: str
) -> pd.DataFrame:
    """Write both tables, and give the first."""
    progress = replay(planned, analyses)
    write_csv(rounds := rounds_table(progress, planned.study) if progress else pd.DataFrame(columns=ROUNDS), rounds_csv)
    write_csv(unmeasured_table(progress) if progress else pd.DataFrame(columns=["status"]), unmeasured_csv)
    return rounds


def scope_of(tables: Mapping[str, str]) -> str:
    """How much of the space a search timed, from the paths of `best`, `search` and `unmeasured`."""
    if (best := read_result(tables["best"])).empty or (rounds := read_result(tables["search"])).empty:
        return ""
    measured, status = int(best["measured"].sum()), read_result(tables["unmeasured"])["status"]
    timed = f"{measured:,} of {plural(measured + len(status), 'candidate')}"
    if not (status == "not tried").any():
        return f"The search tried all candidates, and timed {timed.removesuffix(' candidates')}."
    share = f"{rounds['spent_share'].iloc[-1]:.1%} of a full sweep's launches"
    return f"A search timed {timed} with {share}; an untried one may be faster."


def rounds_table(progress: Progress, study: Study) -> pd.DataFrame:
    """search.csv. `lowest_us` and `excess` are geometric means over the shapes that had a time by then."""
    settings = study.typed(SweepSettings)
    assert settings.profile and settings.cycles
    space, whole = progress.space, len(progress.space) * settings.profile.repeats
    lowest, rows = np.full((len(progress.rounds) + 1, len(space.sizes)), np.inf), []
    for place, (one, slowness) in enumerate(zip(progress.rounds, progress.slowness, strict=True)):
        lowest[place + 1], shapes = lowest[place], space.shape_of[one.measured]
        np.minimum.at(lowest[place + 1], shapes, np.log(one.time_us / slowness[shapes]))
    for one, cost, spent, before, after in zip(
        progress.rounds, progress.costs, np.cumsum(progress.costs), lowest, lowest[1:], strict=False
    ):
        timed = np.isfinite(after)
        levels = (after[timed].mean(), (after[timed] - lowest[-1, timed]).mean()) if timed.any() else (np.nan, np.nan)
        asked = (space.has(one.asked).sum(), len(one.asked), len(one.measured))
        costs = (cost * settings.cycles, cost / whole, spent / whole)
        gains = (int((after < before).sum()), np.exp(levels[0]), np.expm1(levels[1]))
        rows.append((one.number, one.stage, one.outcome, *asked, *costs, *gains, one.run))
    return pd.DataFrame(rows, columns=ROUNDS)


def unmeasured_table(progress: Progress) -> pd.DataFrame:
    """unmeasured.csv: each candidate without a time, and its `status`. The rejected are invalid, or crashed."""
    crashed, space = progress.crashed(), progress.space
    crashed[[own for own, (status, _) in progress.rejected.items() if status in ("crashed", "timed out")]] = True
    status = np.select([crashed, progress.invalid], ["crashed", "invalid"], "not tried")
    dropped = space.dropped.drop(columns="reason").assign(status="invalid")
    return pd.concat([space.frame.assign(status=status)[crashed | (progress.visits == 0)], dropped], ignore_index=True)


def rejected_by_search(progress: Progress) -> pd.DataFrame:
    """The rows of rejected.csv that no stored table has."""
    space, crashed = progress.space, progress.crashed()
    reasons = np.where(crashed, "its shape was given up", "the harness did not launch it").astype(object)
    for candidate, alone in progress.culprits().items():
        reasons[candidate] = cause_of(alone.cause)
    own = crashed | progress.invalid
    own[list(progress.rejected)] = False
    rows = space.frame.astype("str").assign(status=np.where(crashed, "crashed", "invalid"), reason=reasons)[own]
    return pd.concat([rows, space.dropped.assign(status="invalid")[rows.columns].astype("str")], ignore_index=True)


def coverage(progress: Progress, best: pd.DataFrame) -> dict[str, Indices]:
    """best.csv's `measured` and `candidates`. A winner that is not in the space came from an imported run."""
    space, winners = progress.space, progress.space.find(best)
    counts = {"measured": space.per_shape((progress.visits > 0) & ~progress.crashed()), "candidates": space.sizes}
    return {name: np.where(winners >= 0, own[space.shape_of[winners]], 0) for name, own in counts.items()}


def search_warnings(progress: Progress, study: Study) -> Iterator[Problem]:
    profile = study.typed(SweepSettings).profile
    assert profile
    yield from _crashes(progress)
    space, lost = progress.space, progress.lost_shapes()
    timed = space.has((progress.visits > 0) & ~progress.crashed())
    refused = space.has(progress.invalid | progress.crashed())
    short = timed & (progress.repeats < profile.repeats)
    for shapes, finding in (
        (
            ~timed & ~lost & refused & ~space.has(list(progress.rejected)),
            "no time for {}: all that was tried was rejected. rejected.csv says why.",
        ),
        (~timed & ~refused, "no time for {}: the budget did not reach that far. Raise it."),
        (short, "the leaders did not get their full repeats for {}, so the winner may be lucky. Raise the budget."),
    ):
        if shapes.any():
            first, count = _shape(space, int(shapes.argmax())), int(shapes.sum())
            yield Problem("warning", finding.format(first if count == 1 else f"{count:,} shapes, such as {first}"))
    barred = space.dropped[space.shape].drop_duplicates()
    if space.shape and len(barred := barred[Space(space.shapes).find(barred) < 0]):
        first = f"{plural(len(barred), 'shape')}, such as {named(describe(barred.head(1)).iloc[0])}"
        yield Problem("warning", f"no tiling is valid for {first}.")


def _crashes(progress: Progress) -> Iterator[Problem]:
    space, lost, culprits = progress.space, progress.lost_shapes(), progress.culprits()
    findings = {}
    for candidate, alone in culprits.items():
        name, shape = named(describe(space.frame.iloc[[candidate]]).iloc[0]), space.shape_of[candidate]
        given_up = f"{_shape(space, shape)} was given up, as every candidate that was tried crashed"
        findings[given_up if lost[shape] else f"the candidate {name} crashes, and is left out"] = alone.cause
    for finding, cause in list(findings.items())[:MAX_NAMED]:
        yield Problem("warning", f"{finding}: {cause_of(cause)}.", cause.file if cause else "")
    if len(findings) > MAX_NAMED:
        yield Problem("warning", f"{len(findings) - MAX_NAMED:,} more crashed. rejected.csv lists them.")
    if progress.crashes and not culprits:
        cause = progress.rounds[progress.crashes[-1]].cause
        message = f"{plural(len(progress.crashes), 'round')} crashed, and no candidate was found at fault"
        yield Problem("warning", f"{message}: {cause_of(cause)}.", cause.file if cause else "")


def _shape(space: Space, shape: int) -> str:
    if not space.shape:
        return "the space's one shape"
    return f"the shape {named(describe(space.shapes.iloc[[shape]]).iloc[0])}"
