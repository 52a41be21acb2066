"""The compare kind: did it get slower?"""

from opsweep.compare.config import CompareSettings
from opsweep.compare.planning import plan
from opsweep.workflow.kind import Kind

KIND = Kind(
    settings=CompareSettings,
    plan=plan,
    merge="compare",
    tables=("comparison.csv", "comparison.md"),
    main_tables=("comparison.md",),
    figures=("changes", "all_items"),
)
