"""The sweep kind: which tiling is fastest for each shape?"""

from opsweep.sweep.config import SweepSettings
from opsweep.sweep.planning import plan
from opsweep.sweep.search.planning import search_outputs
from opsweep.sweep.selector.planning import selector_outputs
from opsweep.workflow.kind import Kind

KIND = Kind(
    settings=SweepSettings,
    plan=plan,
    timer_step_us=0.02,
    steps=("locate_op_summary", "average_tilings"),
    merge="merge_runs",
    tables=("result.csv", "timings.csv", "best.csv", "samples.parquet", "memory.csv", "npu_mem/"),
    main_tables=("best.csv",),
    figures=("best_times", "parameter_effects", "top_tilings", "memory_use"),
    optional=lambda study: [*search_outputs(study), *selector_outputs(study)],
    locator="opsweep.sweep.locate:locator",
    recogniser="opsweep.sweep.recognise:recognise",
)
