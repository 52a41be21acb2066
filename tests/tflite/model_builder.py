"""Writes small float .tflite models with the wheel's own schema classes, so tests can choose a graph's shape."""

import flatbuffers
import numpy as np
import pytest

schema = pytest.importorskip("ai_edge_litert.schema_py_generated")

TYPES = {"float32": schema.TensorType.FLOAT32, "float16": schema.TensorType.FLOAT16, "int32": schema.TensorType.INT32}


def options(name, **fields):
    table = getattr(schema, f"{name}T")()
    vars(table).update(fields)
    return getattr(schema.BuiltinOptions, name), table


class ModelBuilder:
    """Tensors are indices; tensor 0 is the input, and every tensor that nothing reads is an output."""

    def __init__(self, shape):
        self.model, self.graph = schema.ModelT(), schema.SubGraphT()
        self.model.version, self.model.subgraphs = 3, [self.graph]
        self.model.buffers, self.model.operatorCodes = [schema.BufferT()], []
        self.graph.tensors, self.graph.operators = [], []
        self.graph.inputs = [self.tensor("input", shape)]

    def tensor(self, name, shape, values=None):
        tensor = schema.TensorT()
        tensor.name, tensor.shape = name, list(shape)
        if values is not None:
            buffer = schema.BufferT()
            buffer.data = np.frombuffer(values.tobytes(), np.uint8)
            tensor.buffer, tensor.type = len(self.model.buffers), TYPES[values.dtype.name]
            self.model.buffers.append(buffer)
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def weights(self, shape, name="weights", dtype="float32"):
        random = np.random.default_rng(len(self.graph.tensors))
        return self.tensor(name, shape, random.uniform(-0.1, 0.1, shape).astype(dtype))

    def integers(self, values):
        return self.tensor("integers", np.shape(values), np.array(values, "int32"))

    def shape(self, tensor):
        return self.graph.tensors[tensor].shape

    def op(self, opcode, name, inputs, shape=None, settings=None):
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = getattr(schema.BuiltinOperator, opcode)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        operator.opcodeIndex, operator.inputs = len(self.model.operatorCodes), inputs
        operator.outputs = [self.tensor(name, shape or self.shape(inputs[0]))]
        if settings:
            operator.builtinOptionsType, operator.builtinOptions = settings
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        return operator.outputs[0]

    def conv(self, layer, source, channels, size=3):
        *image, depth = self.shape(source)
        inputs = [source, self.weights([channels, size, size, depth]), self.weights([channels])]
        settings = options("Conv2DOptions", strideW=1, strideH=1)
        return self.op("CONV_2D", f"net/{layer}/Conv2D", inputs, [*image, channels], settings)

    def write(self, path):
        read = {tensor for operator in self.graph.operators for tensor in operator.inputs}
        self.graph.outputs = [op.outputs[0] for op in self.graph.operators if op.outputs[0] not in read]
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        path.write_bytes(builder.Output())
        return path
