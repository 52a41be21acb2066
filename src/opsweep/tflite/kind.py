"""The tflite kind: what does each layer of a model cost?"""

from opsweep.tflite.config import TfliteSettings
from opsweep.tflite.planning import plan
from opsweep.workflow.kind import Kind

KIND = Kind(
    settings=TfliteSettings,
    plan=plan,
    timer_step_us=1.0,
    steps=("parse_tflite", "match_layers"),
    merge="merge_tflite",
    tables=(
        "runs.csv",
        "settings.csv",
        "ops.csv",
        "layers.csv",
        "blocks.csv",
        "op_types.csv",
        "absent_layers.csv",
        "operators.csv",
        "operator_types.csv",
        "slow_operators.csv",
        "fallbacks.csv",
        "samples.parquet",
        "overlays/",
    ),
    main_tables=("settings.csv", "layers.csv"),
    figures=("top_layers", "latency", "blocks", "op_types", "operators"),
    recogniser="opsweep.tflite.recognise:recognise",
)
