"""The kernel kind: how long will a kernel take, at each point of a grid?"""

from opsweep.config.study import RunSettings
from opsweep.kernel.planning import plan
from opsweep.workflow.kind import Kind

KIND = Kind(
    settings=RunSettings,
    plan=plan,
    steps=("predict_kernels",),
    merge="rank_kernels",
    tables=(
        "ranking.csv",
        "pipes.csv",
        "critical_path.csv",
        "timeline.csv",
        "agreement.csv",
        "Pipe_statistic.csv",
        "Instruction_statistic.csv",
        "trace.json",
    ),
    main_tables=("ranking.csv",),
    figures=("ranking", "timeline", "utilisation", "measured"),
)
