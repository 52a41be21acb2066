"""Reads the file that `litert-benchmark --result_json` writes."""

import json
from typing import Any

from opsweep.problems import InputError
from opsweep.tflite.logs.timings import checked_for_rounding
from opsweep.tflite.profile import Profile

_TIMES = {"inference_time": "avg", "init": "init", "first": "warmup_first", "median": "median", "p95": "p95"}


def read_result(text: str) -> Profile:
    try:
        result = json.loads(text)
        times: dict[str, Any] = {
            f"{name}_us": round(result["latency"][f"{key}_ms"] * 1000, 3) for name, key in _TIMES.items()
        }
        times["first_us"] = times["first_us"] or None  # there was no warm-up
        delegates = tuple(sorted(name.lower() for name in result["accelerators"] if name in ("GPU", "NPU")))
        profile = Profile(
            graph=str(result["model"]),
            delegate="+".join(delegates),
            num_threads=int(result["num_threads"]),
            with_xnn=None if delegates else True,
            inferences=int(result["latency"]["num_runs"]),
            profiled=False,
            signature="" if result["signature"].startswith("<placeholder") else result["signature"],
            xnnpack_stated=True,
            # The CPU takes over, without a word, from an accelerator that does not load.
            unconfirmed_delegates=delegates if "CPU" in result["accelerators"] else (),
            **times,
        )
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"this is not a result of litert-benchmark, or it is cut off: {error}") from error
    return checked_for_rounding(profile)
