"""The cube's one instruction."""

from typing import NamedTuple

from opsweep.predict.errors import KernelError
from opsweep.predict.language.checks import check_bool
from opsweep.predict.language.layouts import Layout, layout_of
from opsweep.predict.language.tensor import Tensor, check_inputs
from opsweep.predict.model import costs
from opsweep.predict.recording.boxes import NOBODY, WHOLE
from opsweep.predict.recording.operand import LAST
from opsweep.predict.recording.operations import Operation
from opsweep.predict.recording.program import Program, recorder


class Rate(NamedTuple):
    """The cost curve that serves some dtypes, and how many of its multiply-adds one of theirs is worth."""

    curve: str
    weight: int = 1
    assumption: str = ""


# By the dtypes of x, y and b. mskpp has no measurements for the last two.
DTYPES = {
    ("FP16", "FP16", "FP32"): Rate("FP16xFP16/FP32"),
    ("FP16", "FP16", "FP16"): Rate("FP16xFP16/FP16"),
    ("INT8", "INT8", "INT32"): Rate("INT8xINT8/INT32"),
    ("UINT8", "INT8", "INT32"): Rate("UINT8xINT8/INT32"),
    ("UINT8", "UINT8", "UINT32"): Rate("UINT8xUINT8/UINT32"),
    ("BF16", "BF16", "FP32"): Rate("FP16xFP16/FP32", 1, "BF16 mmad runs at the FP16 rate"),
    ("FP32", "FP32", "FP32"): Rate("FP16xFP16/FP32", 4, "FP32 mmad runs at a quarter of the FP16 rate"),
}


_new = object.__new__


class mmad:
    """x @ y + b, into a new L0C tensor. `is_inited` declares that b holds data."""

    __slots__ = ("b", "x", "y")

    def __init__(self, x: Tensor, y: Tensor, b: Tensor, is_inited: bool = False) -> None:
        tensors = type(x) is type(y) is type(b) is Tensor
        if not (tensors and x._layout.complete and y._layout.complete and b._layout.complete):
            check_inputs("mmad", "xyb", (x, y, b))
        if is_inited is not False:
            check_bool("mmad: is_inited", is_inited)
            b.set_valid()
        self.x, self.y, self.b = x, y, b

    def __call__(self) -> tuple[Tensor]:
        x, y, b = self.x, self.y, self.b
        program = recorder.program
        output = _new(Tensor)  # as Tensor("L0C"), but faster
        output._valid = output.is_inited = False
        output._home = output._root = output._accesses = None
        output._box = WHOLE
        operation, output._layout, mismatch = program.core.plans.get((x._layout, y._layout, b._layout)) or _plan(
            program, x._layout.now(), y._layout.now(), b._layout.now()
        )
        index = program.queue(operation, (x, y, b), output)
        if b._layout.memory == "L0C":  # it accumulates in place: from here on, the output stands for b's space
            root = b._root or b
            root._lives[root._life + LAST] = index - 1 if root._writer != NOBODY or root._parts else NOBODY
        if mismatch:
            program.bad_shapes[index] = mismatch
        return (output,)


def _plan(program: Program, x: Layout, y: Layout, b: Layout) -> tuple[Operation, Layout, str]:
    """The operation, the layout of its output, and what is wrong with the shapes."""
    plan: tuple[Operation, Layout, str] | None = program.core.plans.get((x, y, b))
    if plan:
        return plan
    left, right = list(x.shape), list(y.shape)
    if len(left) < 2 or len(right) < 2:
        raise KernelError(f"mmad: x and y need two dimensions each, but their sizes are {left} and {right}")
    rate = DTYPES.get((x.dtype or "", y.dtype or "", b.dtype or ""))
    if rate is None:
        known = "; ".join(", ".join(dtypes) for dtypes in DTYPES)
        raise KernelError(f"mmad: x, y and b cannot be {x.dtype}, {y.dtype}, {b.dtype}; they can be {known}")
    m, k, n = left[0], left[1], right[1]
    cycles = costs.cycles_by_size(f"mmad {rate.curve}", m * k * n * rate.weight)
    pipe = program.core.pipe("PIPE-M")
    operation = Operation("MMAD", pipe, cycles, "cube", ops=m * k * n, assumption=rate.assumption)

    mismatch = ""
    if right[0] != k:
        mismatch = f"x is {left} and y is {right}: the inner dimensions {k} and {right[0]} differ"
    elif b.shape != (m, n) and not b.elements == b.shape[-1] == n:
        mismatch = f"b is {list(b.shape)}, but the product is {[m, n]} and a bias would be {[n]}"
    output = layout_of("L0C", b.dtype, x.format if b.format == "ND" else b.format, m, n)
    plan = program.core.plans[x, y, b] = (operation, output, mismatch)
    return plan
