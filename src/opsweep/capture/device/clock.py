"""How fast a device's cores ran, and the most that its cube cores could do."""

import numpy as np
import pandas as pd

from opsweep.capture.device.tasks import Tasks
from opsweep.msprof.context import Hardware

SLOW = 0.95
STEP_MHZ = 50  # rated clocks are multiples of this, and a clock from counters is rounded to it
CUBE_FLOP_PER_CYCLE = 2 * 16 * 16 * 16  # of 16-bit numbers
# With more blocks than cores, a core runs several in turn, and the counters show a half of the clock or less.
# These stand for cores that the capture doesn't state. A small chip has fewer, but also so low a clock that its half is
# below LEAST_MHZ, at which no chip runs.
MAX_BLOCKS, LEAST_MHZ = {"aic": 20, "aiv": 40}, 650
CORE_TIMES = {"aic": ("time:aic_", "time:"), "aiv": ("time:aiv_",)}
ENGINES = {"aic": ("AI_CORE", "MIX_AIC"), "aiv": ("AI_VECTOR_CORE",)}
WHOLE_CHIPS = (20, 24, 30, 32)  # the cube cores of the 910 family
SHORTEST_US = 1.0  # shorter times have too few digits
WARM_UP = "Warm the device up before the capture, and check its power and temperature with `npu-smi info`."


def speeds(tasks: Tasks, hardware: Hardware) -> dict[str, float]:
    """NaN stands for unknown. Without a count of cores, there is a peak only if some launch used a whole chip's."""
    rates, blocks = {core: _cycles_per_us(tasks, core) for core in ENGINES}, tasks.column("blocks")
    cores = {"aic": _first(hardware.cube_cores), "aiv": _first(hardware.vector_cores)}
    at_once = {core: (blocks > 0) & (blocks <= _first(cores[core], most)) for core, most in MAX_BLOCKS.items()}
    single = np.concatenate([rates[core][own] / blocks[own] for core, own in at_once.items()])
    counted_mhz = np.round(_middle(single[single >= LEAST_MHZ]) / STEP_MHZ) * STEP_MHZ
    clock_mhz = _first(_middle(tasks.column("clock_mhz")), counted_mhz)
    rated_mhz = _first(_middle(tasks.column("rated_mhz")), hardware.rated_mhz)
    used = np.round(np.fmax.reduce(rates["aic"], initial=0) / clock_mhz)
    cycles = _first(cores["aic"] * _first(rated_mhz, clock_mhz), used * clock_mhz if used in WHOLE_CHIPS else None)
    chip = {"cube_cores": cores["aic"], "vector_cores": cores["aiv"], "peak_tflops": cycles * CUBE_FLOP_PER_CYCLE / 1e6}
    return {"clock_mhz": clock_mhz, "rated_mhz": rated_mhz, **chip}


def _cycles_per_us(tasks: Tasks, core: str) -> np.ndarray:
    """Cycles are summed over cores and time is not, so this is the clock times the cores at work."""
    name = next((name for name in CORE_TIMES[core] if name in tasks.timeline.frame), None)
    if name is None:
        return np.full(len(tasks.rows), np.nan)
    time_us = tasks.column(name)
    sound = tasks.on(*ENGINES[core]) & (time_us >= SHORTEST_US) & (time_us <= tasks.duration / 1000)
    return tasks.column(f"{core}_cycles") / np.where(sound, time_us, np.nan)


def _middle(values: np.ndarray) -> float:
    known = values[values > 0]
    return float(np.quantile(known, 0.5, method="lower")) if len(known) else np.nan


def _first(*values: float | None) -> float:
    return next((float(value) for value in values if value is not None and value > 0), np.nan)


def slow_clocks(devices: pd.DataFrame) -> dict[str, tuple[float, str]]:
    """The devices that ran below their rated clock or, where none is stated, below the fastest device's.

    Each has the share of that clock at which it ran, and both in words. The slowest comes first.
    """
    clocks, rated = (devices[name].to_numpy(float) for name in ("clock_mhz", "rated_mhz"))
    rated = np.where(np.isnan(rated), np.fmax.reduce(clocks, initial=np.nan), rated)
    slow = sorted(np.flatnonzero(clocks < SLOW * rated), key=clocks.__getitem__)
    return {devices["device"].iloc[i]: (clocks[i] / rated[i], f"{clocks[i]:,.0f} of {rated[i]:,.0f} MHz") for i in slow}


def clock_text(devices: pd.DataFrame) -> str:
    """`800 of 1,800 MHz` for the slowest device that is slow, else `1,800 MHz`, or nothing if no clock is known."""
    for _, text in slow_clocks(devices).values():
        return text
    known = devices["rated_mhz"].fillna(devices["clock_mhz"])[devices["clock_mhz"].notna()]
    return f"{known.min():,.0f} MHz" if len(known) else ""
