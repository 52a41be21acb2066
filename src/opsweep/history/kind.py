"""The history kind: since when is it slower, and which part?"""

from opsweep.history.config import HistorySettings
from opsweep.history.planning import plan
from opsweep.workflow.kind import Kind

KIND = Kind(
    settings=HistorySettings,
    plan=plan,
    merge="history",
    tables=("history.csv", "steps.csv", "creep.csv", "unconfirmed.csv", "levels.csv", "steps.md"),
    main_tables=("steps.md",),
    figures=("trends",),
)
