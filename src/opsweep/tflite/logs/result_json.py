"""Reads the file that `litert-benchmark --result_json` writes."""

import json
from dataclasses import dataclass, replace

from opsweep import records
from opsweep.problems import InputError
from opsweep.tflite.logs.messages import setting_warnings
from opsweep.tflite.logs.timings import checked_for_rounding
from opsweep.tflite.profile import Profile


@dataclass(frozen=True)
class _Latency:
    init_ms: float
    warmup_first_ms: float
    avg_ms: float
    median_ms: float
    p95_ms: float
    num_runs: int


@dataclass(frozen=True)
class _Result:
    model: str
    accelerators: list[str]
    signature: str
    num_threads: int
    latency: _Latency


def read_result(text: str) -> Profile:
    try:
        result = records.convert(json.loads(text), _Result)
    except ValueError as error:
        raise InputError(f"this is not a result of litert-benchmark, or it is cut off: {error}") from error
    delegates = tuple(sorted(name.lower() for name in result.accelerators if name in ("GPU", "NPU")))
    latency = result.latency
    profile = Profile(
        graph=result.model,
        delegate="+".join(delegates),
        num_threads=result.num_threads,
        with_xnn=None if delegates else True,
        inference_time_us=round(latency.avg_ms * 1000, 3),
        inferences=latency.num_runs,
        profiled=False,
        init_us=round(latency.init_ms * 1000, 3),
        first_us=round(latency.warmup_first_ms * 1000, 3) or None,
        median_us=round(latency.median_ms * 1000, 3),
        p95_us=round(latency.p95_ms * 1000, 3),
        signature="" if result.signature.startswith("<placeholder") else result.signature,
        xnnpack_stated=True,
    )
    if "CPU" in result.accelerators:  # which takes over, without a word, from an accelerator that does not load
        profile = replace(profile, unconfirmed_delegates=delegates)
    return checked_for_rounding(replace(profile, warnings=setting_warnings(profile)))
