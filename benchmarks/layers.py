"""How much of the time of MediaPipe's published models gets a layer. Their wheel is installed into a scratch folder."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.timing import Figure
from opsweep.tflite.layers.attribute import attribute
from opsweep.tflite.measure.custom_ops import IN_XNNPACK, custom_ops
from opsweep.tflite.measure.litert import Task
from opsweep.tflite.measure.worker import measure_ops
from opsweep.tflite.model.graph import Model, read_model
from opsweep.tflite.profile import Op, Profile, Table

WHEEL = "mediapipe==0.10.14"


def published_models(scratch: Path) -> list[Model]:
    install = [sys.executable, "-m", "uv", "--quiet", "pip", "install", "--no-deps", "--target", str(scratch), WHEEL]
    subprocess.run(install, check=True)
    return [read_model(path) for path in sorted(scratch.rglob("*.tflite"))]


def mediapipe(scratch: Path) -> Iterator[Figure]:
    models = published_models(scratch)
    for xnnpack, kernels, known in ((True, "XNNPACK", IN_XNNPACK), (False, "builtin", frozenset())):
        shares = {model.path.stem: _share(model, xnnpack) for model in models if known.issuperset(custom_ops(model))}
        worst = min(shares, key=shares.__getitem__)
        detail = f"{worst}, the worst of the {len(shares)} models that run"
        yield Figure(f"MediaPipe's time with a layer, {kernels}", 100 * shares[worst], "%", at_least=95, detail=detail)


def _share(model: Model, xnnpack: bool) -> float:
    measured = measure_ops(Task(str(model.path), 1, xnnpack, seconds=0.2))
    table = Table(0, measured["inferences"], tuple(Op(name="", **op) for op in measured["ops"]))
    rows = attribute(Profile(tables=(table,)), model, None).rows
    return sum(row.time_us for row in rows if row.layer) / table.total_us
