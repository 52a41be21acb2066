"""A comparison's section of the report."""

from collections.abc import Mapping

from opsweep import records
from opsweep.compare.headline import Headline
from opsweep.compare.plots import plot_compare
from opsweep.config.study import Study
from opsweep.section import Section


def plot_study(study: Study, tables: Mapping[str, str], outputs: Mapping[str, str]) -> Section:
    return plot_compare(records.load(Headline, tables["headline"]), tables["comparison"], outputs)
