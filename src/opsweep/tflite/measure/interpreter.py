"""Runs a model with the wheel's classic Interpreter, which has no profiler but takes more models than the C API."""

import importlib
import time
from typing import Any

from opsweep.tflite.measure.litert import LiteRtError, SettingError, Task
from opsweep.tflite.profile import mode_mismatch


class InterpreterSession:
    """The counterpart of `litert.Session`.

    It calls the Interpreter's wrapper, because the public way to run a signature copies the tensors each time.
    """

    def __init__(self, task: Task, keep: bool = False) -> None:
        """With `keep`, every tensor can be read after a run."""
        wheel = importlib.import_module("ai_edge_litert.interpreter")
        self._numpy = numpy = importlib.import_module("numpy")
        self._shapes, self._subgraph = dict(task.inputs), task.subgraph
        kernels = wheel.OpResolverType["BUILTIN" if task.xnnpack else "BUILTIN_WITHOUT_DEFAULT_DELEGATES"]
        generator, start_ns = numpy.random.default_rng(0), time.perf_counter_ns()
        try:
            self._owner = wheel.Interpreter(
                task.model,
                num_threads=task.threads,
                experimental_op_resolver_type=kernels,
                experimental_preserve_all_tensors=keep,
            )
            self._wrapper = self._owner._interpreter
            for index, shape in task.inputs:
                self._wrapper.ResizeInputTensor(index, numpy.array(shape, "int32"), False, task.subgraph)
            self._wrapper.AllocateTensors(task.subgraph)
            self.init_us = (time.perf_counter_ns() - start_ns) / 1000
            for index, shape in task.inputs:
                kind = numpy.dtype(self._wrapper.TensorType(index, task.subgraph))
                if kind.kind in "SUO":
                    values = numpy.full(shape, b"a short line of text")
                else:  # wider integers are indices, and zero is always in range
                    scale = 1 if kind.kind == "f" else 127 if kind.itemsize == 1 else 0
                    values = numpy.array(generator.random(shape) * scale, kind)
                self._wrapper.SetTensor(index, values, task.subgraph)
        except (ValueError, RuntimeError) as error:
            raise LiteRtError(" ".join(str(error).split())) from error
        # The wrapper lists only the primary graph's nodes, where a delegate's come last.
        if task.xnnpack and not task.subgraph and self._wrapper.NodeName(self._wrapper.NumNodes() - 1) != "DELEGATE":
            raise SettingError(mode_mismatch(True))

    def set_input(self, tensor: int, values: bytes) -> None:
        flat = self._numpy.frombuffer(values, self._wrapper.TensorType(tensor, self._subgraph))
        self._wrapper.SetTensor(tensor, flat.reshape(self._shapes[tensor]), self._subgraph)

    def tensor(self, index: int) -> Any:
        return self._wrapper.GetTensor(index, self._subgraph)

    def run(self) -> None:
        try:
            self._wrapper.Invoke(self._subgraph)
        except RuntimeError as error:
            raise LiteRtError(" ".join(str(error).split())) from error
