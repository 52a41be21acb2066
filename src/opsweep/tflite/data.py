"""A study's `data`: real inputs, as each of its models takes them."""

import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from opsweep.problems import InputError
from opsweep.tflite.calls import describe_inputs, fits, needs_guess
from opsweep.tflite.model.graph import Subgraph, Tensor
from opsweep.tflite.model.shape_rules import Shape
from opsweep.tflite.profile import shapes_text

MAX_BYTES = 2_000_000_000
MAX_SAMPLES = 1000

Array = np.ndarray[Any, Any]
Data = Mapping[str, Array]


def read_data(path: str) -> dict[str, Array]:
    """The arrays of an .npz file by name, or that of an .npy file under ""."""
    try:
        size = Path(path).stat().st_size
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                size = sum(member.file_size for member in archive.infolist())
        if size > MAX_BYTES:
            raise InputError(f"holds more than the limit of {MAX_BYTES // 10**9} GB; keep fewer samples", path)
        with open(path, "rb") as file:
            loaded = np.load(file, allow_pickle=False)
            return {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror or error}", path) from error
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError("is not a whole file of numbers from numpy.savez() or numpy.save()", path) from error


def samples_for(graph: Subgraph, data: Data, chosen: Sequence[Sequence[int] | None] = ()) -> list[Array]:
    """For each input, up to MAX_SAMPLES of its values along a new first axis, in the data's own type.

    Samples without a batch axis are put into batches of the `chosen` size, or else the model's own. The error's
    message goes on from the model's name.
    """
    arrays = [_array_of(graph, place, data) for place in range(len(graph.inputs))]
    if len({len(array) for array in arrays}) > 1:
        raise InputError(f"needs as many samples of each input, but the data has {[len(array) for array in arrays]}")
    batches = []
    for array, tensor, shape in zip(arrays, graph.input_tensors, chosen or [None] * len(arrays), strict=True):
        batched = array
        if array.ndim == len(tensor.shape) > 0:
            size = max((shape or tensor.shape)[0], 1)
            whole = (
                array[: len(array) // size * size] if len(array) >= size else np.resize(array, (size, *array.shape[1:]))
            )
            batched = whole.reshape(-1, size, *array.shape[1:])
        if not fits(batched.shape[1:], tensor.open_shape) or (shape and tuple(shape) != batched.shape[1:]):
            wanted = f"is to run at {shapes_text([shape])}" if shape else f"has {describe_inputs(graph)}"
            raise InputError(
                f"{wanted}, but the data is {shapes_text([array.shape])}. Its first axis counts the samples"
            )
        batches.append(batched)
    return spread(batches, MAX_SAMPLES)


def shapes_with(data: Data, graph: Subgraph, chosen: Sequence[Sequence[int] | None]) -> list[list[int] | None]:
    """The `chosen` shapes, with the data's wherever the file's own would not do."""
    shapes = [list(array.shape[1:]) for array in samples_for(graph, data, chosen)]
    tensors = graph.input_tensors
    usual = shapes == [list(tensor.shape) for tensor in tensors] and not any(map(needs_guess, tensors))
    return [] if usual and not chosen else [*shapes]


def spread(samples: Sequence[Array], most: int) -> list[Array]:
    """No more than this many, from all over the data, which is often sorted."""
    count = min(map(len, samples), default=0)
    return [array[np.linspace(0, count - 1, most, dtype=int) if count > most else slice(count)] for array in samples]


def random_samples(graph: Subgraph, shapes: Sequence[Shape], count: int) -> list[Array]:
    """A bell within the range that an input was quantised for, or else from 0 to 1. Indices are 0, which is in range.

    Values spread evenly would be larger than those that the ranges were set for, and later layers would clip them.
    """
    generator, samples = np.random.default_rng(0), []
    for index, shape in zip(graph.inputs, shapes, strict=True):
        made = [op.outputs[0] for op in graph.operators if op.opcode == "QUANTIZE" and op.inputs[0] == index]
        tensor = next((graph.tensors[own] for own in (index, *made) if graph.tensors[own].scale), graph.tensors[index])
        if tensor.dtype == "string":
            raise InputError("takes text, for which there are no random inputs")
        low, high = 0.0, 255.0 if tensor.dtype == "uint8" else float("float" in tensor.dtype)
        if tensor.scale:
            limits = np.iinfo(tensor.dtype)
            low, high = real_values(tensor, np.array([limits.min, limits.max], tensor.dtype))
        values = generator.normal((low + high) / 2, (high - low) / 8, (count, *shape)).clip(low, high).astype("float32")
        samples.append(values if tensor.scale else values.astype(tensor.dtype))
    return samples


def as_input(tensor: Tensor, values: Array) -> Array:
    """Real values are quantised for an input that needs it. Those of its own type are taken to be quantised."""
    if tensor.scale and values.dtype != tensor.dtype:
        limits, scale = np.iinfo(tensor.dtype), np.float32(tensor.scale)  # half floats cannot count to 32,767
        values = np.clip(np.rint(values / scale) + tensor.zero_point, limits.min, limits.max)
    return values.astype(tensor.dtype, order="C")


def real_values(tensor: Tensor, values: Array) -> Array:
    if tensor.scale and values.dtype == tensor.dtype:
        return (values.astype("float64") - tensor.zero_point) * tensor.scale
    return values.astype("float64")


def _array_of(graph: Subgraph, place: int, data: Data) -> Array:
    name, tensor = graph.input_names[place], graph.tensors[graph.inputs[place]]
    only = list(data) if len(data) == len(graph.inputs) == 1 else []
    if (key := next((key for key in (name, tensor.name, *only) if key in data), None)) is None:
        found = ", ".join(filter(None, list(data)[:10])) or "no names"
        raise InputError(f'has {describe_inputs(graph)}, but the data has no "{name}". It has: {found}')
    array = np.asarray(data[key])
    if tensor.dtype == "string" or array.dtype.kind not in "biuf" or not (array.ndim and array.size):
        raise InputError(f'needs samples for "{name}", and they can only be numbers')
    if not np.isfinite(array).all():
        raise InputError(f'cannot take the data\'s "{name}", which has NaN or infinite values')
    if "float" not in tensor.dtype and not tensor.scale and (array.astype(tensor.dtype) != array).any():
        raise InputError(f'takes "{name}" as {tensor.dtype}, which cannot hold the data\'s values')
    return array
