"""The capture kind: where does a program's time on the NPU go?"""

from opsweep.capture.planning import plan
from opsweep.config.study import RunSettings
from opsweep.workflow.kind import Kind

KIND = Kind(
    settings=RunSettings,
    plan=plan,
    timer_step_us=0.02,
    steps=("locate_op_summary", "summarise_capture"),
    merge="merge_captures",
    tables=("op_types.csv", "ops.csv", "pipes.csv", "devices.csv", "samples.parquet", "memory.csv", "npu_mem/"),
    main_tables=("ops.csv", "devices.csv"),
    figures=("top_ops", "type_shares", "pipe_use", "device_time", "memory_use"),
    locator="opsweep.msprof.run_files:locator",
    recogniser="opsweep.capture.recognise:recognise",
)
