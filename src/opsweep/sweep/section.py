"""A sweep's section of the report."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from opsweep import records
from opsweep.config.study import Study
from opsweep.memory.plots import show_memory
from opsweep.section import Section, named
from opsweep.study_page import Page
from opsweep.sweep import plots
from opsweep.sweep.answer import Winners, sweep_answer
from opsweep.sweep.config import SweepSettings
from opsweep.sweep.search.section import show_search
from opsweep.sweep.table.tilings import TIME, describe, described_columns
from opsweep.tables.write import read_result

# Beside its contenders, each shape shows its fastest few. A small sweep shows all.
FASTEST, SMALL = 5, 500
TIMES = (
    "A tiling's time in a run is the median over its cycles, then {devices}, or over its rows in a table that has the "
    "times. Over runs it is the median again."
)
CONTENDERS = (
    "Contenders are the tilings that the data cannot tell from the winner. Intervals are 95% and include drift between "
    "runs, which slows all tilings alike, so two can overlap and still be told apart."
)
ONE_RUN = "With a single run, an interval shows launch-to-launch noise only. Another run may fall outside it."


def plot_study(study: Study, files: Mapping[str, str], outputs: Mapping[str, str]) -> Section:
    """Beside the merge's tables, `files` may have a `workload`, a `selector_section` and a search's results."""
    page, found = Page(files, outputs, study.label), Winners.read(study, files)
    selector = records.load(Section, files["selector_section"]) if "selector_section" in files else Section("")
    if len(found.timings):
        _show_ranking(page, found, study.typed(SweepSettings))
    rejected = found.rejected.sort_values("status", key=lambda status: status == "invalid", kind="stable")
    page.table("Rejected candidates", "rejected", _for_reading(rejected), own=described_columns(rejected), rows=None)
    page.pictures += selector.pictures
    page.tables += selector.tables
    page.notes += selector.notes
    show_memory(page)
    show_search(page)
    return page.section(sweep_answer(found, files.get("workload", ""), selector), "No tiling has a time")


def _show_ranking(page: Page, found: Winners, settings: SweepSettings) -> None:
    timings, best, described = found.timings, found.best, described_columns(found.timings)
    shapes, best_shapes = describe(timings[found.telling]), describe(best[found.telling])
    ranked = _ranked(timings, shapes, best["time_us"].set_axis(best_shapes))
    page.figure("best_times", plots.best_times, best, best_shapes)
    page.figure("parameter_effects", plots.parameter_effects, timings, shapes, found.varied)
    page.figure("top_tilings", plots.top_tilings, ranked, shapes[ranked.index], found.varied or found.parameters)

    winners = _for_reading(best.drop(columns="contender"), "speedup")
    page.table("Best tiling of each shape", "best", winners, own=described, rows=None)
    leaders = ranked[(ranked["place"] <= FASTEST) | ranked["contender"] | (len(ranked) <= SMALL)]
    if len(timings) > len(best):
        shown = _for_reading(leaders, "slowdown", "contender")
        page.table("Contenders and runners-up", "timings", shown, percent=["slowdown"], own=described, rows=None)

    devices = "the mean over devices" if settings.rank_by == "mean" else "the slowest device"
    page.notes += [TIMES.format(devices=devices), CONTENDERS]
    if (best["runs"] == 1).any() and best["low_us"].notna().any():
        page.notes.append(ONE_RUN)
    if slower := len(timings) - len(leaders):
        page.notes.append(f"timings.csv also has the {slower:,} tilings that are clearly slower.")
    columns = read_result(page.files["result"], rows=0).columns
    if noted := ", ".join(map(named, columns.difference([*described, TIME], sort=False))):
        page.notes.append(f"{noted}: taken for checks or notes. If one is a parameter, set `params`.")


def _for_reading(table: pd.DataFrame, *first: str) -> pd.DataFrame:
    """With the columns that are read `first` right after the time, since catccos's many parameters fill a window."""
    others = [name for name in table.columns if name not in first]
    after = others.index("time_us") + 1
    return table[[*others[:after], *first, *others[after:]]]


def _ranked(timings: pd.DataFrame, shapes: "pd.Series[str]", best_us: "pd.Series[float]") -> pd.DataFrame:
    """With each one's `slowdown` and `place`. The winner is first, though in a search another's time may be lower."""
    shape, slowdown = pd.factorize(shapes)[0], timings["time_us"] / shapes.map(best_us) - 1
    order = np.lexsort((timings["time_us"], slowdown != 0, shape))
    ranked = timings.assign(slowdown=slowdown).iloc[order]
    return ranked.assign(place=ranked.groupby(shape[order]).cumcount() + 1)
