"""A history's section of the report."""

from collections.abc import Mapping

from opsweep import records
from opsweep.config.study import Study
from opsweep.history.overview import Overview
from opsweep.history.plots import trends
from opsweep.section import Section, Table
from opsweep.tables.tabulate import tabulate
from opsweep.tables.write import read_result

TITLES = {"steps": "Steps", "creep": "Creep", "unconfirmed": "Not yet confirmed", "levels": "Now against the first tag"}
TEXT = ("item", "level", "verdict", "before", "since", "until", "first", "last", "also_changed")
RATIOS = ("ratio", "low", "high")


def plot_study(study: Study, tables: Mapping[str, str], outputs: Mapping[str, str]) -> Section:
    overview = records.load(Overview, tables["overview"])
    picture = trends(outputs["trends"], overview)
    shown = filter(None, (_table(title, tables[name]) for name, title in TITLES.items()))
    return Section(overview.answer, (picture,) if picture else (), tuple(shown), overview.notes if picture else ())


def _table(title: str, file: str) -> Table | None:
    rows = read_result(file, TEXT)
    if rows.empty:
        return None
    changes = rows.assign(**{name: rows[name] - 1 for name in RATIOS}).rename(columns={"ratio": "change"})
    return tabulate(title, changes, file, percent=("change", *RATIOS))
