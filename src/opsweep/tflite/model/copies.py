"""Altered copies of a .tflite file."""

import gzip
import mmap
import shutil
import struct
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path

from opsweep.tflite.model import schema
from opsweep.tflite.model.fields import Fields
from opsweep.tflite.model.graph import MAX_VALUES, Model
from opsweep.tflite.model.shape_rules import Shape
from opsweep.tflite.model.shapes import tensor_shapes


def without_weights(model: Model) -> bytes:
    """The file in gzip, with zeros for its weights. That leaves a few kilobytes, and all that is read of the graph."""
    with model.path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        buffers = Fields(data).tables(schema.MODEL_BUFFERS)
        spans = {buffer.span(schema.BUFFER_DATA) for buffer in buffers}
        # A large model has its weights behind the flatbuffer. An offset of 1 only holds a place.
        behind = [buffer.number(schema.BUFFER_OFFSET, "<Q") for buffer in buffers]
        end, packed, done = min((offset for offset in behind if offset > 1), default=len(data)), BytesIO(), 0
        with gzip.GzipFile(fileobj=packed, mode="wb", compresslevel=6, mtime=0) as stream:
            for start, length in sorted(span for span in spans if span[1] > 8 * MAX_VALUES):
                stream.write(data[done:start] + bytes(length))
                done = start + length
            stream.write(data[done:end])
    return packed.getvalue()


def write_with_shapes(model: Model, subgraph: int, input_shapes: Sequence[Shape], copy: Path) -> None:
    """As if the model had been converted for inputs of these shapes, for a tool that cannot resize them."""
    shutil.copyfile(model.path, copy)
    with copy.open("r+b") as file, mmap.mmap(file.fileno(), 0) as data:
        tensors = Fields(data).tables(schema.MODEL_SUBGRAPHS)[subgraph].tables(schema.GRAPH_TENSORS)
        for tensor, shape in zip(tensors, tensor_shapes(model.subgraphs[subgraph], input_shapes), strict=True):
            for start, length in map(tensor.span, (schema.TENSOR_SHAPE, schema.TENSOR_OPEN_SHAPE)):
                if shape and length == len(shape):
                    struct.pack_into(f"<{length}i", data, start, *shape)


def write_without_outputs(model: Model, subgraph: int, copy: Path) -> None:
    """LiteRT's C API wants a buffer for each output, and refuses any for one whose size depends on the data.

    So here each output is read by a RANK operator behind the model's own, which keeps a delegate from dropping it.
    """
    import flatbuffers
    from ai_edge_litert import schema_py_generated as wheel

    unpacked = wheel.ModelT.InitFromPackedBuf(model.path.read_bytes())
    graph, code = unpacked.subgraphs[subgraph], wheel.OperatorCodeT()
    code.builtinCode = code.deprecatedBuiltinCode = wheel.BuiltinOperator.RANK
    for output in graph.outputs:
        reader, rank = wheel.OperatorT(), wheel.TensorT()
        reader.opcodeIndex, reader.inputs, reader.outputs = len(unpacked.operatorCodes), [output], [len(graph.tensors)]
        rank.name, rank.type, rank.shape = f"rank of {output}", wheel.TensorType.INT32, []
        graph.operators.append(reader)
        graph.tensors.append(rank)
    unpacked.operatorCodes.append(code)
    for ports in [graph, *(one for one in unpacked.signatureDefs or () if one.subgraphIndex == subgraph)]:
        ports.outputs = []
    builder = flatbuffers.Builder()
    builder.Finish(unpacked.Pack(builder), b"TFL3")
    copy.write_bytes(builder.Output())
