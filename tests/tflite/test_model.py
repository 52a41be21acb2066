import re
import subprocess
import sys

import pytest

from opsweep.problems import InputError
from opsweep.tflite.model.graph import read_model
from opsweep.tflite.model.opcodes import OPCODES, TYPES
from tests.tflite.pipeline import FLOAT, INT8, RESNET


@pytest.mark.parametrize("path", [FLOAT, INT8])
def test_the_graph_is_the_one_that_the_official_schema_reads(path):
    schema = pytest.importorskip("ai_edge_litert.schema_py_generated")
    assert {name: code for name, code in vars(schema.BuiltinOperator).items() if name.isupper()} == {
        name: code for code, name in enumerate(OPCODES)
    }
    assert [getattr(schema.TensorType, name.upper()) for name in TYPES] == list(range(len(TYPES)))
    official = schema.ModelT.InitFromPackedBuf(path.read_bytes())
    graph = official.subgraphs[0]
    assert [(op.opcode, op.names, op.inputs) for op in read_model(path).subgraphs[0].operators] == [
        (
            OPCODES[official.operatorCodes[op.opcodeIndex].builtinCode],
            tuple(graph.tensors[tensor].name.decode() for tensor in op.outputs),
            tuple(op.inputs),
        )
        for op in graph.operators
    ]


@pytest.mark.parametrize("path", [FLOAT, RESNET, RESNET.with_name("open_mix.tflite")])
def test_the_options_are_those_that_the_official_schema_reads(path):
    schema = pytest.importorskip("ai_edge_litert.schema_py_generated")
    words = vars(schema.Padding) | vars(schema.ActivationFunctionType)
    official = schema.ModelT.InitFromPackedBuf(path.read_bytes()).subgraphs[0].operators
    pairs = [
        (words.get(value, value), getattr(theirs.builtinOptions, re.sub("_(.)", lambda m: m[1].upper(), name)))
        for ours, theirs in zip(read_model(path).subgraphs[0].operators, official, strict=True)
        for name, value in ours.options
        if name != "squeeze_dims"
    ]
    assert len(pairs) > 40 and [pair for pair in pairs if pair[0] != pair[1]] == []


def test_matching_needs_neither_the_wheel_nor_tensorflow_nor_pandas():
    script = (
        "import pathlib, sys; sys.modules.update(dict.fromkeys(['ai_edge_litert', 'tensorflow', 'keras', 'pandas']));"
        "from opsweep.tflite import analyse; from opsweep.tflite.measure import repeat;"
        "from opsweep.tflite.model import graph;"
        "print(len(graph.read_model(pathlib.Path(sys.argv[1])).subgraphs[0].operators))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, FLOAT], text=True) == "17\n"


@pytest.mark.parametrize(("size", "cause"), [(0, "not a TFLite model"), (9, "cut off"), (200_000, "cut off")])
def test_a_damaged_model_is_named_as_such(tmp_path, size, cause):
    (tmp_path / "a.tflite").write_bytes(FLOAT.read_bytes()[:size])
    with pytest.raises(InputError, match=cause):
        read_model(tmp_path / "a.tflite")
