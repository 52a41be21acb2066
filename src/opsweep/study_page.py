"""A study's part of the report while it is put together. Matplotlib is imported only if a figure is asked for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeVarTuple

import pandas as pd

from opsweep.section import Picture, Section, Table
from opsweep.tables.tabulate import tabulate

if TYPE_CHECKING:
    from opsweep.figures import Chart

Data = TypeVarTuple("Data")


@dataclass
class Page:
    """`files` has the paths of the results and `outputs` those of the figures, by their names in the rules.

    Only the figures among `outputs` are drawn, each with the study's `label` in its title.
    """

    files: Mapping[str, str]
    outputs: Mapping[str, str]
    label: str
    sentences: list[str] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    _drawn: set[str] = field(default_factory=set)

    def figure(self, name: str, figure: Callable[["Chart", *Data], str], *data: *Data, listed: bool = True) -> None:
        """A figure that has no caption, or is not `listed`, is only saved."""
        if png := self.outputs.get(name):
            from opsweep.figures import draw

            self._drawn.add(name)
            if (caption := draw(png, self.label, figure, *data)) and listed:
                self.pictures.append(Picture(png, caption))

    def table(self, title: str, name: str, frame: pd.DataFrame, **form: Any) -> None:
        """Show any rows of the `frame`, which comes from the result called `name`. `form` is for `tabulate`."""
        if len(frame):
            self.tables.append(tabulate(title, frame, self.files[name], **form))

    def section(self, said: Section, why_blank: str = "") -> Section:
        """What is `said`, with all that was added. Figures that were not drawn get stand-ins, which say `why_blank`."""
        for name, path in self.outputs.items():
            if path.endswith(".png") and name not in self._drawn:
                self.figure(name, lambda chart: chart.blank(why_blank))
        return replace(
            said,
            answer=" ".join([said.answer, *self.sentences]),
            pictures=tuple(self.pictures),
            tables=(*said.tables, *self.tables),
            notes=(*self.notes, *said.notes),
        )
