"""Bindings to the C API in the ai-edge-litert wheel, whose Python API has no CPU profiler.

Signatures, option names and struct layouts change between releases, and unknown options are ignored without a word,
so the bindings refuse any other version. No handle is freed: a process opens one session and exits.
"""

import ctypes
import importlib
import os
import random
import struct
import time
from collections.abc import Sequence
from ctypes import byref, c_bool, c_char_p, c_int, c_int32, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from dataclasses import dataclass
from pathlib import Path

from opsweep.problems import InputError

PACKAGE = "ai-edge-litert"
VERSION = "2.4.1"

BUILTIN_EVENT, XNNPACK_EVENT = 2, 8
BUFFERED_EVENTS = 524_288  # the profiler drops any more
_CPU = _WRITE = 1
_FLOAT_FORMATS = {1: "f", 10: "e", 11: "d"}  # element type -> struct format
_BYTE_TYPES = {3, 9}
_STATUS_MEANINGS = {
    5: "it uses something this runtime does not support, such as the variable tensors of a fused LSTM",
    500: "the file cannot be read",
    501: "the file is not a TFLite model",
}
_keep_options = ctypes.CFUNCTYPE(None, c_void_p)(lambda _: None)


class LiteRtError(InputError):
    """The library is missing or of another version, or it refused a call."""


class SettingError(LiteRtError):
    """The model ran, but not with the kernels or the threads that were asked for."""


@dataclass(frozen=True)
class Task:
    """A signature of a model, by default its first, and how to run it.

    `inputs` has each input's tensor index and shape, and `resized` those that differ from the file's.
    `samples` is a folder with a file N.TENSOR for each input of each sample. Without it, the inputs are random.
    """

    model: str
    threads: int = 1
    xnnpack: bool = False
    seconds: float = 0
    subgraph: int = 0
    signature: str = ""
    inputs: Sequence[tuple[int, Sequence[int]]] = ()
    resized: Sequence[tuple[int, Sequence[int]]] = ()
    samples: str = ""


class Event(ctypes.Structure):
    """One call of an operator. `position` is a builtin's node index, or an XNNPACK kernel's place in its partition."""

    _fields_ = (
        ("tag", c_char_p),  # which lasts only until the next run
        ("type", c_int32),
        ("start_us", c_uint64),
        ("elapsed_us", c_uint64),
        ("memory", c_size_t * 6),
        ("position", c_int64),
        ("subgraph", c_int64),
        ("source", c_int32),
    )


class _Layout(ctypes.Structure):
    _fields_ = (("rank", c_int32), ("dimensions", c_int32 * 8), ("strides", c_int32 * 8))


class _TensorType(ctypes.Structure):
    _fields_ = (("element", c_int32), ("layout", _Layout))


def library_path() -> Path:
    try:
        wheel = importlib.import_module(PACKAGE.replace("-", "_"))
    except ImportError:
        raise LiteRtError(
            f"{PACKAGE} is not installed. Profiling without benchmark_model needs {PACKAGE}=={VERSION} on Linux, "
            'x86-64 or ARM64; elsewhere, set "benchmark_model"'
        ) from None
    if wheel.__version__ != VERSION:
        raise LiteRtError(
            f"{PACKAGE} is version {wheel.__version__}, but the bindings are written for {VERSION}; "
            f"install {PACKAGE}=={VERSION}"
        )
    return Path(wheel.__path__[0], "libLiteRt.so")


class Session:
    """A model compiled for the CPU, with its inputs filled. `init_us` is the time to load, compile and allocate."""

    def __init__(self, task: Task, profiling: bool = False) -> None:
        try:
            self._library = ctypes.CDLL(str(library_path()))
        except OSError as error:
            raise LiteRtError(f"the {PACKAGE} library does not load: {error}") from error
        mode = "xnnpack" if task.xnnpack else "builtin"
        # The library keeps pointers into these strings.
        self._options = {
            b"cpu_options": f'kernel_mode = "{mode}"\nnum_threads = {task.threads}\n'.encode(),
            b"runtime_options_string": f"enable_profiling = {str(profiling).lower()}\n".encode(),
        }
        self._environment = self._handle("CreateEnvironment", c_int(0), None)
        start_ns = time.perf_counter_ns()
        loaded = self._handle("CreateModelFromFile", self._environment, os.fsencode(task.model))
        options = self._handle("CreateOptions")
        self._call("SetOptionsHardwareAccelerators", options, c_int(_CPU))
        for name, text in self._options.items():
            self._call("AddOpaqueOptions", options, self._handle("CreateOpaqueOptions", name, text, _keep_options))
        self._compiled = self._handle("CreateCompiledModel", self._environment, loaded, options)
        self._index, self._signature = self._find(loaded, task.signature)
        input_tensors, output_tensors = self._tensors("Input"), self._tensors("Output")
        input_layouts = [self._resize(place, tensor, dict(task.resized)) for place, tensor in enumerate(input_tensors)]
        output_layouts = (_Layout * len(output_tensors))()
        arguments = (self._compiled, self._index, c_size_t(len(output_tensors)), output_layouts, c_bool(True))
        if output_tensors:
            self._call("GetCompiledModelOutputTensorLayouts", *arguments)  # which allocates the tensors
        self.init_us = (time.perf_counter_ns() - start_ns) / 1000
        inputs = self._buffers("Input", input_tensors, input_layouts)
        self._inputs = dict(zip(map(self._index_of, input_tensors), map(c_void_p, inputs), strict=True))
        outputs = self._buffers("Output", output_tensors, list(output_layouts))
        self._arguments = (self._compiled, self._index, c_size_t(len(inputs)), inputs, c_size_t(len(outputs)), outputs)
        self.dropped_events = False
        self._profiler = self._handle("CompiledModelGetProfiler", self._compiled)
        if bool(self._profiler) != profiling:
            raise LiteRtError(f"the library ignored enable_profiling = {profiling}")

    def set_input(self, tensor: int, values: bytes) -> None:
        self._fill(self._inputs[tensor], values)

    def run(self) -> None:
        self._call("RunCompiledModel", *self._arguments)

    def run_profiled(self) -> list[Event]:
        """Run once and return the operator calls, in the order they began."""
        self._call("ResetProfiler", self._profiler)
        self._call("StartProfiler", self._profiler)
        self.run()
        self._call("StopProfiler", self._profiler)
        count = c_int()
        self._call("GetNumProfilerEvents", self._profiler, byref(count))
        self.dropped_events |= count.value >= BUFFERED_EVENTS
        events = (Event * count.value)()
        self._call("GetProfilerEvents", self._profiler, count, events)
        return [event for event in events if event.type in (BUILTIN_EVENT, XNNPACK_EVENT)]

    def _find(self, loaded: c_void_p, key: str) -> tuple[c_size_t, c_void_p]:
        count, name = c_size_t(), c_char_p()
        self._call("GetNumModelSignatures", loaded, byref(count))
        for index in map(c_size_t, range(count.value)):
            signature = self._handle("GetModelSignature", loaded, index)
            self._call("GetSignatureKey", signature, byref(name))
            if key in ("", (name.value or b"").decode(errors="replace")):
                return index, signature
        raise LiteRtError(f'the model has no signature "{key}"')

    def _tensors(self, side: str) -> list[c_void_p]:
        count = c_size_t()
        self._call(f"GetNumSignature{side}s", self._signature, byref(count))
        places = map(c_size_t, range(count.value))
        return [self._handle(f"GetSignature{side}TensorByIndex", self._signature, place) for place in places]

    def _index_of(self, tensor: c_void_p) -> int:
        index = c_uint32()
        self._call("GetTensorIndex", tensor, byref(index))
        return index.value

    def _resize(self, place: int, tensor: c_void_p, resized: dict[int, Sequence[int]]) -> _Layout:
        layout, where = _Layout(), (self._compiled, self._index, c_size_t(place))
        if shape := resized.get(self._index_of(tensor)):
            sizes = (c_int * len(shape))(*shape)
            self._call("CompiledModelResizeInputTensorNonStrict", *where, sizes, c_size_t(len(shape)))
        self._call("GetCompiledModelInputTensorLayout", *where, byref(layout))
        return layout

    def _buffers(self, side: str, tensors: Sequence[c_void_p], layouts: Sequence[_Layout]) -> "ctypes.Array[c_void_p]":
        buffers = (c_void_p * len(tensors))()
        for place, (tensor, layout) in enumerate(zip(tensors, layouts, strict=True)):
            kind = _TensorType()
            self._call("GetRankedTensorType", tensor, byref(kind))
            kind.layout = layout
            where = (self._compiled, self._index, c_size_t(place))
            needs = self._handle(f"GetCompiledModel{side}BufferRequirements", *where)
            buffer = self._handle("CreateManagedTensorBufferFromRequirements", self._environment, byref(kind), needs)
            if side == "Input":
                self._fill(buffer, _input_pattern(kind.element))
            buffers[place] = buffer
        return buffers

    def _fill(self, buffer: c_void_p, pattern: bytes) -> None:
        size, address = c_size_t(), c_void_p()
        self._call("GetTensorBufferPackedSize", buffer, byref(size))
        self._call("LockTensorBuffer", buffer, byref(address), c_int(_WRITE))
        for offset in range(0, size.value, len(pattern)):
            ctypes.memmove((address.value or 0) + offset, pattern, min(len(pattern), size.value - offset))
        self._call("UnlockTensorBuffer", buffer)

    def _handle(self, function: str, *arguments: object) -> c_void_p:
        handle = c_void_p()
        self._call(function, *arguments, byref(handle))
        return handle

    def _call(self, function: str, *arguments: object) -> None:
        if status := getattr(self._library, f"LiteRt{function}")(*arguments):
            meaning = f": {_STATUS_MEANINGS[status]}" if status in _STATUS_MEANINGS else ""
            raise LiteRtError(f"LiteRt{function} failed with status {status}{meaning}")


def _input_pattern(element: int, length: int = 4096) -> bytes:
    """Random floats and bytes, but zeros for wider integers: those are indices, and zero is always in range."""
    generator = random.Random(0)
    if element in _FLOAT_FORMATS:
        return struct.pack(f"{length}{_FLOAT_FORMATS[element]}", *(generator.random() for _ in range(length)))
    return generator.randbytes(length) if element in _BYTE_TYPES else bytes(length)
