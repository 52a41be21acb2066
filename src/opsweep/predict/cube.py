"""The cube's one instruction."""

from math import prod

from opsweep.predict import costs
from opsweep.predict.checks import check_bool
from opsweep.predict.errors import KernelError
from opsweep.predict.program import Operation, Program, recorder
from opsweep.predict.tensor import Tensor, check_inputs

# x, y, b
DTYPES = (
    ("FP16", "FP16", "FP32"),
    ("FP16", "FP16", "FP16"),
    ("INT8", "INT8", "INT32"),
    ("UINT8", "INT8", "INT32"),
    ("UINT8", "UINT8", "UINT32"),
)


class mmad:
    """x @ y + b, into a new L0C tensor. `is_inited` declares that b holds data."""

    __slots__ = ("b", "x", "y")

    def __init__(self, x: Tensor, y: Tensor, b: Tensor, is_inited: bool = False) -> None:
        check_inputs("mmad", "xyb", (x, y, b))
        if is_inited is not False:
            check_bool("mmad: is_inited", is_inited)
            b.set_valid()
        self.x, self.y, self.b = x, y, b

    def __call__(self) -> tuple[Tensor]:
        x, y, b, program = self.x, self.y, self.b, recorder.program
        left, right = x.size or [], y.size or []
        if len(left) < 2 or len(right) < 2:
            raise KernelError(f"mmad: x and y need two dimensions each, but their sizes are {left} and {right}")
        m, k, n = left[0], left[1], right[1]
        key = (x.dtype, y.dtype, b.dtype, m * k * n)
        operation = program.core.operations.get(key)
        if operation is None:
            operation = program.core.operations[key] = _plan(program, *key)

        output = Tensor("L0C")
        output.dtype, output.size, output.format = b.dtype, [m, n], x.format if b.format == "ND" else b.format
        index = program.queue(operation, (x, y, b), output)
        if b.mem_type == "L0C":
            program.hand_over(b, index)
        if right[0] != k:
            program.bad_shapes[index] = f"x is {left} and y is {right}: the inner dimensions {k} and {right[0]} differ"
        elif b.size != output.size and not _is_bias(b.size or [], n):
            program.bad_shapes[index] = f"b is {b.size}, but the product is {[m, n]} and a bias would be {[n]}"
        return (output,)


def _is_bias(size: list[int], n: int) -> bool:
    return prod(size) == size[-1] == n


def _plan(program: Program, x: str | None, y: str | None, b: str | None, ops: int) -> Operation:
    if (x, y, b) not in DTYPES:
        known = "; ".join(", ".join(dtypes) for dtypes in DTYPES)
        raise KernelError(f"mmad: x, y and b cannot be {x}, {y}, {b}; they can be {known}")
    cycles = costs.whole_cycles(costs.cycles_by_size(f"mmad {x}x{y}/{b}", ops))
    return Operation("MMAD", program.core.pipe("PIPE-M"), cycles, cycles, "cube", ops=ops)
