"""How a vector instruction is checked, shaped and charged. The instructions themselves are in `instructions`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from opsweep.predict.errors import KernelError
from opsweep.predict.language.checks import check_bool, check_choice, check_int, check_shape
from opsweep.predict.language.layouts import Layout, layout_of
from opsweep.predict.language.tensor import Tensor, check_inputs, incomplete
from opsweep.predict.language.vocabulary import DTYPE_BYTES, DTYPES
from opsweep.predict.model import costs
from opsweep.predict.recording.operations import Operation
from opsweep.predict.recording.program import Program, recorder

Shape = Callable[[list[int], Any], list[int]]  # the output's size, from x's and the instruction's last argument


@dataclass(eq=False, repr=False)
class Form:
    """A vector instruction as scripts import it. There is a subclass for each list of arguments."""

    name: str
    # Those that x can have. A mapping gives each the dtypes that the output can have; the first is the default.
    dtypes: Sequence[str] | Mapping[str, Sequence[str]]
    shape: Shape = lambda size, _: size
    scalar_y: bool = False  # y may be anything, and is not waited for
    y_dtype: str | None = None
    charged_on_output: bool = False
    fixed_cycles: int | None = None
    on_registers: bool = False
    dtype_error: type[Exception] = KernelError

    def __post_init__(self) -> None:
        self.__name__ = self.name

    def __repr__(self) -> str:
        return f"<instruction {self.name}>"


class Instruction:
    """Checked when it is made, and queued each time it is called."""

    __slots__ = ("argument", "dtype", "form", "inputs", "output")

    def __init__(
        self, form: Form, sources: tuple[Any, ...], output: Tensor, dtype: str | None = None, argument: Any = None
    ) -> None:
        self.inputs: tuple[Tensor, ...] = sources[:1] if form.scalar_y else sources
        for source in self.inputs:
            if type(source) is not Tensor or not source._layout.complete:
                check_inputs(form.name, "xy", self.inputs)
        if not isinstance(output, Tensor):
            raise incomplete(f"{form.name}: the output, {'yz'[len(sources) - 1]},", output)
        self.form, self.output, self.dtype, self.argument = form, output, dtype, argument

    def __call__(self) -> tuple[Tensor]:
        form, inputs, output, program = self.form, self.inputs, self.output, recorder.program
        x = inputs[0]._layout.now()
        key = (form, x, inputs[-1]._layout.dtype, output._layout.memory, self.dtype, self.argument)
        plan = program.core.plans.get(key)
        if plan is None:
            plan = self._plan(program, x)
            if not form.on_registers:  # those take turns on their pipes
                program.core.plans[key] = plan
        if output in inputs:
            program.house(output)  # so that it takes the space of the input, whatever it becomes
        operation, output._layout = plan
        program.queue(operation, inputs, output)
        return (output,)

    def _plan(self, program: Program, x: Layout) -> tuple[Operation, Layout]:
        form, x_dtype = self.form, x.dtype or ""
        dtype = self._output_dtype(x_dtype)
        output = layout_of(self.output.mem_type, dtype, x.format, *form.shape(list(x.shape), self.argument))
        elements = output.elements if form.charged_on_output else x.elements
        if form.on_registers:
            return self._on_registers(program, elements), output
        curve = f"{form.name} {x_dtype}" if dtype == x_dtype else f"{form.name} {x_dtype}/{dtype}"
        cycles = form.fixed_cycles or costs.cycles_by_size(curve, elements * DTYPE_BYTES[x_dtype])
        name = form.name.replace("_", "").upper()
        return Operation(name, program.core.pipe("PIPE-V"), cycles, "vector", ops=elements), output

    def _output_dtype(self, x_dtype: str) -> str:
        form = self.form
        if x_dtype not in form.dtypes:
            raise form.dtype_error(f"{form.name}: x cannot be {x_dtype}; it can be {', '.join(form.dtypes)}")
        choices = form.dtypes[x_dtype] if isinstance(form.dtypes, Mapping) else (x_dtype,)
        if self.dtype is not None and self.dtype not in choices:
            raise form.dtype_error(f"{form.name}: {x_dtype} converts to {', '.join(choices)}, not to {self.dtype}")
        if form.y_dtype and self.inputs[1].dtype != form.y_dtype:
            raise form.dtype_error(f"{form.name}: y should be {form.y_dtype}, not {self.inputs[1].dtype}")
        return self.dtype or choices[0]

    def _on_registers(self, program: Program, elements: int) -> Operation:
        name = self.form.name
        for tensor in (*self.inputs, self.output):
            if tensor.mem_type != "VEC":
                raise KernelError(f"{name} works on VEC tensors, not on {tensor!r}; load it into one first")
        pipe = program.register_pipe("RVECEX", name)
        return Operation(name.upper(), pipe, 5, "vector", ops=elements, unreported_cycles=2)


class Unary(Form):
    def __call__(self, x: Tensor, y: Tensor) -> Instruction:
        return Instruction(self, (x,), y)


class Binary(Form):
    def __call__(self, x: Tensor, y: Any, z: Tensor) -> Instruction:
        return Instruction(self, (x, y), z)


class Mixed(Form):
    def __call__(self, x: Tensor, y: Any, z: Tensor, if_mix: bool = False) -> Instruction:
        check_bool(f"{self.name}: if_mix", if_mix)
        return Instruction(self, (x, y), z, "FP32" if if_mix else None)


class Converting(Form):
    def __call__(self, x: Tensor, y: Tensor, dtype: str) -> Instruction:
        if not isinstance(dtype, str):
            check_choice(f"{self.name}: dtype", dtype, DTYPES)
        return Instruction(self, (x,), y, dtype)


class BinaryConverting(Form):
    def __call__(self, x: Tensor, y: Tensor, z: Tensor, dtype: str) -> Instruction:
        if not isinstance(dtype, str):
            check_choice(f"{self.name}: dtype", dtype, DTYPES)
        return Instruction(self, (x, y), z, dtype)


class Reducing(Form):
    def __call__(self, x: Tensor, y: Tensor, reduce_num: int) -> Instruction:
        check_int(f"{self.name}: reduce_num", reduce_num, 0)
        return Instruction(self, (x,), y, argument=reduce_num)


class Broadcasting(Form):
    def __call__(self, x: Tensor, y: Tensor, broadcast_num: int) -> Instruction:
        check_int(f"{self.name}: broadcast_num", broadcast_num, 0)
        return Instruction(self, (x,), y, argument=broadcast_num)


class Filling(Form):
    def __call__(self, x: Tensor, y: Tensor, fill_shape: list[int]) -> Instruction:
        check_shape(f"{self.name}: fill_shape", fill_shape)
        return Instruction(self, (x,), y, argument=tuple(fill_shape))


class Selecting(Form):
    def __call__(self, x: Tensor, y: Any, z: Tensor, reserve_num: int) -> Instruction:
        check_int(f"{self.name}: reserve_num", reserve_num, 0)
        return Instruction(self, (x, y), z, argument=reserve_num)
