"""What a search adds to its sweep's section of the report."""

import pandas as pd
from matplotlib import ticker

from opsweep import figures
from opsweep.config.study import Study
from opsweep.figures import Chart
from opsweep.section import Picture
from opsweep.study_page import Page
from opsweep.sweep.config import DEFAULT_BUDGET, SweepSettings
from opsweep.sweep.search.account import scope_of
from opsweep.tables.write import read_result

STAGES = {
    "prior": (figures.GREY, "*", "chosen by the prior"),
    "random": (figures.GREY, "s", "random"),
    "guided": (figures.BLUE, "o", "guided by the model"),
    "screen": (figures.ORANGE, "D", "second look at the leaders"),
    "final": (figures.GREEN, "^", "finalists' repeats"),
}
CAPTION = "A curve that is still falling at its last guided round says that a larger budget may find more."
NOTE = (
    "Only a finalist can win, and its time comes from fresh repeats, so a tiling that was timed once may show a lower "
    "one. The median tiling is that of a shape's random draws, or of all its measured tilings if it had fewer than 3. "
    "Figures of the parameters show measured tilings only, which are mostly fast ones."
)


def show_search(page: Page) -> None:
    """A search's `files` have `search`, `unmeasured`, and `search_png` from `plot_search`."""
    if "search" in page.files and (scope := scope_of(page.files)):
        page.sentences.append(scope)
        page.pictures.append(Picture(page.files["search_png"], CAPTION))
        shares = ("launches_share", "spent_share", "excess")
        page.table("Rounds of the search", "search", read_result(page.files["search"]), percent=shares)
        page.notes.append(NOTE)


def plot_search(study: Study, rounds: pd.DataFrame, png: str) -> None:
    settings = study.typed(SweepSettings)
    assert settings.profile and settings.search
    budget = settings.search.budget or (None if settings.profile.script else DEFAULT_BUDGET)
    figures.draw(png, study.label, _progress, rounds, budget)


def _progress(chart: Chart, rounds: pd.DataFrame, budget: float | None) -> str:
    if (timed := rounds[rounds["measured"] > 0]).empty:
        return chart.blank("No round was measured")
    axes = chart.axes("How the best times fell", 2.5)
    axes.step(timed["spent_share"], timed["excess"], where="post", color=figures.GREY, linewidth=1)
    for stage, (colour, marker, label) in STAGES.items():
        if len(own := timed[timed["stage"] == stage]):
            axes.plot(own["spent_share"], own["excess"], marker, color=colour, label=label, clip_on=False)
    if len(failed := rounds[rounds["outcome"] != "measured"].dropna(subset="excess")):
        axes.plot(failed["spent_share"], failed["excess"], "x", color=figures.RED, label="crashed or stopped")
    if budget:
        axes.axvline(budget, color=figures.BLACK, linestyle=":", linewidth=1, label="budget")
    axes.set(xlim=(0, None), ylim=(0, max(1.08 * timed["excess"].max(), 0.01)))
    axes.set_xlabel("timed launches so far, as a share of a full sweep's")
    axes.set_ylabel("lowest time so far, above the last\n(geometric mean over shapes)")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(ticker.PercentFormatter(1))
    axes.grid(axis="y")
    return CAPTION
