"""The paths between memories, and what a move along each costs."""

from dataclasses import dataclass

from opsweep.predict.errors import EmptyMoveError, KernelError
from opsweep.predict.language.layouts import Layout
from opsweep.predict.language.vocabulary import DTYPE_BYTES, IMMOVABLE_DTYPES, MAX_MOVE_BYTES
from opsweep.predict.model import costs
from opsweep.predict.recording.operations import Operation
from opsweep.predict.recording.program import Program

# What the fixpipe can turn an accumulator into on its way out of L0C, as CANN's platform files list it.
CASTS = {"FP32": ("FP16", "BF16", "INT8", "UINT8", "INT4"), "INT32": ("FP16", "INT8", "UINT8", "INT4")}
CAST_ASSUMPTION = "a cast out of L0C costs what a plain move of the bytes that it writes does"


@dataclass(frozen=True)
class Route:
    pipe: str
    engine: str
    cached: bool = False  # mskpp applies its hit ratio
    by_repeat: bool = False  # `repeat` picks the rate
    conversions: tuple[tuple[str, str], ...] = ()
    register_name: str = ""  # a move to or from the registers of a VecScope


ROUTES = {
    ("GM", "L1"): Route("PIPE-MTE2", "cube", cached=True, conversions=(("ND", "NZ"), ("NHWC", "NC1HWC0"))),
    ("GM", "UB"): Route("PIPE-MTE2", "vector"),
    ("GM", "L0A"): Route("PIPE-MTE2", "cube", by_repeat=True),
    ("GM", "L0B"): Route("PIPE-MTE2", "cube", by_repeat=True),
    ("L1", "L0A"): Route("PIPE-MTE1", "cube", by_repeat=True),
    ("L1", "L0B"): Route("PIPE-MTE1", "cube", by_repeat=True),
    ("L1", "BT"): Route("PIPE-MTE1", "cube"),
    ("L1", "FB"): Route("PIPE-FIX", "cube"),
    ("L1", "GM"): Route("PIPE-MTE3", "cube", cached=True),
    ("L0C", "GM"): Route("PIPE-FIX", "cube", cached=True, conversions=(("NZ", "ND"), ("NC1HWC0", "NHWC"))),
    ("L0C", "L1"): Route("PIPE-FIX", "cube"),
    ("UB", "GM"): Route("PIPE-MTE3", "vector", cached=True),
    ("UB", "UB"): Route("PIPE-MTE3", "vector"),
    ("UB", "VEC"): Route("RVECLD", "vector", register_name="RV_VLD"),
    ("VEC", "UB"): Route("RVECST", "vector", register_name="RV_VST"),
}


def plan_move(program: Program, before: Layout, after: Layout, repeat: int) -> Operation:
    """Check a move and work out its cost. Its size is that of what it writes."""
    source, destination, dtype, to_dtype = before.memory, after.memory, before.dtype or "", after.dtype or ""
    path = f"{source}>{destination}"
    route = ROUTES.get((source, destination))
    if route is None:
        reachable = ", ".join(to for start, to in ROUTES if start == source) or "no other memory"
        raise KernelError(f"load: there is no path from {source} to {destination}; {source} moves to {reachable}")
    converts = before.format != after.format
    if converts and (before.format, after.format) not in route.conversions:
        known = " or ".join(f"{old} to {new}" for old, new in route.conversions) or "no formats"
        raise KernelError(f"load: {path} cannot convert {before.format} to {after.format}; it converts {known}")
    casts = CASTS.get(dtype, ()) if source == "L0C" else ()
    if to_dtype not in (dtype, *casts):
        hint = f"out of L0C it can become {', '.join(casts)}" if casts else "vconv can"
        raise KernelError(f"load: a move cannot turn {dtype} into {to_dtype}; {hint}")
    if dtype in IMMOVABLE_DTYPES:
        raise KernelError(f"load: {dtype} tensors cannot be moved; describe the bytes as UINT8")
    size_bytes = before.elements * DTYPE_BYTES[to_dtype]
    if size_bytes == 0:
        raise EmptyMoveError(f"load: the {source} tensor has no elements; is it a slice past the end?")
    if size_bytes > MAX_MOVE_BYTES and not route.by_repeat:
        raise KernelError(f"load: {size_bytes:,} bytes in one {path} move; the most is {MAX_MOVE_BYTES:,}")

    if route.register_name:
        pipe = program.register_pipe(route.pipe, f"load: a {path} move")
        return Operation(route.register_name, pipe, 2, route.engine, size_bytes, unreported_cycles=1)
    if route.by_repeat:
        exact = costs.cycles_by_repeat(path, size_bytes, repeat)
    else:
        exact = costs.cycles_by_size(f"{path} converting" if converts else path, size_bytes)
    ratio = program.cache_hit_ratio
    return Operation(
        f"MOV-{source}_TO_{destination}",
        program.core.pipe(route.pipe),
        exact / costs.cache_speedup(ratio if ratio and route.cached else 0),
        route.engine,
        size_bytes,
        gm_path=path if ratio is None and "GM" in (source, destination) else "",
        follows_ratio=ratio is None and route.cached,
        assumption=CAST_ASSUMPTION if to_dtype != dtype else "",
    )
