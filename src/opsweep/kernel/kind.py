"""The kernel kind: how long will a kernel take, at each point of a grid?"""

from opsweep.kernel.config import KernelSettings
from opsweep.kernel.planning import CHIPS_TOML, plan
from opsweep.workflow.kind import Kind

CALIBRATION = (CHIPS_TOML, "calibration.csv", "calibration_pipes.csv")

KIND = Kind(
    settings=KernelSettings,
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
    optional=lambda study: CALIBRATION if study.typed(KernelSettings).calibrate else (),
)
