"""The compare kind: did it get slower?"""

from opsweep.compare.planning import plan
from opsweep.config.study import RunSettings
from opsweep.workflow.kind import Kind

KIND = Kind(
    settings=RunSettings,
    plan=plan,
    merge="compare",
    tables=("comparison.csv", "comparison.md"),
    main_tables=("comparison.md",),
    figures=("changes", "all_items"),
)
