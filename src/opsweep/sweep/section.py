"""A sweep's section of the report."""

from collections.abc import Mapping

from opsweep.config.study import Study
from opsweep.memory.plots import show_memory
from opsweep.section import Section
from opsweep.sweep.plots import plot_sweep


def plot_study(study: Study, tables: Mapping[str, str], outputs: Mapping[str, str]) -> Section:
    """`tables` has the paths of `timings`, `best`, `memory` and `memory_curves`, and `outputs` those of the figures."""
    section = plot_sweep(study, tables["timings"], tables["best"], outputs)
    return show_memory(section, study.label, tables["memory"], tables["memory_curves"], outputs["memory_use"])
