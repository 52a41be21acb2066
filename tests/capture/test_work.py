import math

import pandas as pd
import pytest

from opsweep.capture.ops.work import work_of
from tests.capture.chain import Alone, merge, rows
from tests.capture.test_pipes import core
from tests.msprof.files import launch, op_table

NZ = "FRACTAL_NZ"


def work(op_type, inputs, outputs, types="FLOAT16", formats=("ND", "ND"), output_type=None):
    def each(text, shapes):
        return text if ";" in text else ";".join([text] * len(shapes.split(";")))

    row = {"op_type": op_type, "input_shapes": inputs, "output_shapes": outputs}
    row |= {"input_types": each(types, inputs), "output_types": each(output_type or types.split(";")[0], outputs)}
    row |= {"input_formats": each(formats[0], inputs), "output_formats": each(formats[1], outputs)}
    return {name: value for name, [value] in work_of(pd.DataFrame([row])).items()}


@pytest.mark.parametrize(
    ("inputs", "outputs", "formats", "sizes"),
    [
        ("3,5;5,7", "3,7", ("ND", "ND"), (3, 5, 7)),
        ("5,3;7,5;7", "3,7", ("FORMAT_ND", "ND"), (3, 5, 7)),
        ("40,10;40,10", "40,40", ("ND", "ND"), (40, 10, 40)),
        ("40,10;40,10", "10,10", ("ND", "ND"), (10, 40, 10)),
        ("3,5;5,7", "", ("ND", "ND"), (3, 5, 7)),
        ("2,4,3,5;4,5,7", "2,4,3,7", ("NCHW", "ND"), (8, 3, 5, 7)),
        ("100,64,16,16;32,64,16,16", "32,100,16,16", (NZ, NZ), (1600, 1024, 512)),
        ("3,1000;63,63,16,16", "3,1001", (f"ND;{NZ}", "ND"), (3, 1000, 1001)),
    ],
)
def test_a_matmul_does_two_operations_for_each_of_m_k_and_n(inputs, outputs, formats, sizes):
    assert work("BatchMatMulV2", inputs, outputs, formats=formats)["flop"] == 2 * math.prod(sizes)


@pytest.mark.parametrize(
    ("op_type", "inputs", "outputs", "formats"),
    [
        ("MatMul", "40,10;40,10", "", "ND"),
        ("MatMul", "3,5;6,7", "3,7", "ND"),
        ("MatMul", "-1,5;5,7", "-1,7", "ND"),
        ("MatMul", "3,5", "3,7", "ND"),
        ("MatMul", "", "", "ND"),
        ("MatMul", "256,2,16,16;576,256,16,16", "576,2,16,16", NZ),
        ("MatMul", "16,16;16,16", "16,16", "FRACTAL_Z"),
        ("BatchMatMul", "2,3,5;4,5,7", "4,3,7", "ND"),
        ("GroupedMatmul", "64,32;8,33,16;8", "64,16", "ND"),
        ("GroupedMatmul", "64,32;48,32;32,16;32,16", "64,16;48,16", "ND"),
        ("Conv2D", "8,3,9,9;16,3,3,3", "", "NCHW"),
        ("Conv2DTranspose", "8,3,9,9;3,16,3,3", "8,16,11,11", "NCHW"),
        ("FlashAttentionScore", "512,8,64;512,8,64;512,8,64", "512,8,8;512,8,8;;512,8,64", "ND"),
        ("FusedInferAttentionScore", "4,1,512;4,900,512;4,900,512;;;4", "4,1,512", "ND"),
        ("MatmulAllReduce", "3,5;5,7", "3,7", "ND"),
    ],
)
def test_arithmetic_is_withheld_where_the_shapes_leave_doubt(op_type, inputs, outputs, formats):
    assert math.isnan(work(op_type, inputs, outputs, formats=(formats, formats))["flop"])


@pytest.mark.parametrize(
    ("op_type", "inputs", "outputs", "types", "output_type", "expected"),
    [
        ("Cast", "10,10", "10,10", "FLOAT", "DT_BF16", 600),
        ("Mul", "100;", "100", "FLOAT;DT_UNDEFINED", None, 800),
        ("ZerosLike", "100", "100", "FLOAT", None, 400),
        ("GatherV2", "151936,8;4;1", "4,8", "FLOAT16;INT64;INT64", None, 128),
        ("SwiGluGrad", "10;20", "20", "FLOAT16", None, 100),
        ("Add", "100;100", "", "FLOAT", None, math.nan),
        ("Add", "100;100", "100", "STRING", None, math.nan),
        ("ScatterUpdate", "1000;1;1", "1000", "FLOAT", None, math.nan),
    ],
)
def test_bytes_are_those_that_the_type_of_op_must_touch(op_type, inputs, outputs, types, output_type, expected):
    assert work(op_type, inputs, outputs, types, output_type=output_type)["bytes"] == pytest.approx(
        expected, nan_ok=True
    )


def test_lists_of_different_lengths_and_bad_ones_do_not_upset_their_neighbours():
    rows = [
        ("AddN", "2,3;;4, 5;6", "FLOAT;DT_UNDEFINED;INT8;DT_BF16;FLOAT", "7", "INT64"),
        ("Add", "10;10", "FLOAT", "10", "FLOAT"),
        ("Add", "-1;x", "FLOAT;FLOAT", "10", "FLOAT"),
        ("Slice", "900;2", "", "3,3", "INT8"),
    ]
    variants = pd.DataFrame(rows, columns=["op_type", "input_shapes", "input_types", "output_shapes", "output_types"])
    found = pd.DataFrame(work_of(variants.assign(input_formats="", output_formats="")))[["bytes", "elements"]].fillna(0)
    assert found.to_numpy().tolist() == [[24 + 20 + 12 + 56, 20], [0, 0], [0, 0], [18, 9]]


PACKED, STATISTICS = ("NC1HWC0;FRACTAL_Z", "NC1HWC0"), "FLOAT;FLOAT;FLOAT16;FLOAT16"
CONVOLUTION, ATTENTION = 2 * 8 * 7 * 7 * 256 * 160 * 9, 4 * 2 * 8 * 100 * 300 * 64


@pytest.mark.parametrize(
    ("op_type", "inputs", "outputs", "formats", "flop"),
    [
        ("Conv2D", "8,160,9,9;256,160,3,3;256", "8,256,7,7", ("NCHW", "NCHW"), CONVOLUTION),
        ("Conv2D", "8,9,9,320;3,3,160,256", "8,7,7,256", ("NHWC;HWCN", "NHWC"), CONVOLUTION),  # two groups
        ("Conv2D", "8,10,9,9,16;90,16,16,16", "8,16,7,7,16", PACKED, CONVOLUTION),
        ("Conv2D", "8,1,9,9,16;9,16,16,16", "8,16,7,7,16", PACKED, math.nan),  # from 1 to 16 channels
        ("Conv2D", "8,16,9,9,16;144,1,16,16", "8,16,7,7,16", PACKED, math.nan),  # depthwise, or in groups
        ("Conv2DBackpropInput", "4;256,160,3,3;8,256,7,7", "8,160,9,9", ("NCHW", "NCHW"), CONVOLUTION),
        ("Conv2DBackpropFilterD", "8,10,9,9,16;8,16,7,7,16", "90,16,16,16", ("NC1HWC0", "FRACTAL_Z"), CONVOLUTION),
        ("Conv3D", "8,160,1,9,9;256,160,1,3,3", "8,256,1,7,7", ("NCDHW", "NCDHW"), CONVOLUTION),
        ("GroupedMatmul", "64,32;8,16,32;8", "64,16", ("ND", "ND"), 2 * 64 * 32 * 16),
        ("GroupedMatmul", "64,32;64,16;8", "8,32,16", ("ND", "ND"), 2 * 64 * 32 * 16),
        ("PromptFlashAttention", "2,100,512;2,300,128;2,300,128", "2,100,512", ("ND", "ND"), ATTENTION),
    ],
)
def test_convolutions_and_grouped_matmuls_have_the_arithmetic_of_their_definition(
    op_type, inputs, outputs, formats, flop
):
    assert work(op_type, inputs, outputs, formats=formats)["flop"] == pytest.approx(flop, nan_ok=True)


@pytest.mark.parametrize("layout", ["2,{},{h}", "{},2,{h}", "2,{n},{},64", "2,{},{n},64"])
def test_attention_is_the_same_work_in_every_layout_and_its_gradient_two_and_a_half_times_that(layout):
    query, key = layout.format(100, n=8, h=512), layout.format(300, n=2, h=128)
    inputs, maxima = f"{query};{key};{key}", "2,8,100,8;2,8,100,8"
    assert work("FlashAttentionScore", inputs, f"{maxima};;{query}", output_type=STATISTICS)["flop"] == ATTENTION
    types = "FLOAT16;" * 4 + "FLOAT;FLOAT"
    assert work("FlashAttentionScoreGrad", f"{inputs};{query};{maxima}", inputs, types)["flop"] == 2.5 * ATTENTION


def described(name, number, time_us, inputs, types, outputs, output_types, formats=("", ""), mac_us=None, **more):
    cells = {"Input Data Types": types, "Output Shapes": f'"{outputs}"', "Output Data Types": output_types}
    cells |= {"Input Formats": formats[0], "Output Formats": formats[1], **more}
    cells |= core("aicore_time(us)", time_us, aic_mac=mac_us) if mac_us else {}
    return launch(f"{name}{number}", 10_000 * number, time_us, kind=name, shapes=inputs, counters=cells)


def test_the_cubes_counters_settle_what_a_mask_or_the_routing_leaves_open(tmp_path):
    """Unmasked, each does 40 GFLOP, which at the peak take 400 µs."""
    qkv, types = ";".join(["1,10,1000,1000"] * 3), "FLOAT16;FLOAT16;FLOAT16;BOOL"
    attention = (f"{qkv};2048,2048", types, "1,10,1000,8;1,10,1000,8;;1,10,1000,1000", STATISTICS)
    grouped = ("20000,1000;8,1000,1000;8", "FLOAT16;FLOAT16;INT64", "20000,1000", "FLOAT16")
    launches = [
        described("FlashAttentionScore", n, 1000, *attention, mac_us=us) for n, us in enumerate((410, 230, 90, None))
    ]
    launches += [
        described("GroupedMatmul", 4, 1000, *grouped, mac_us=420),
        described("GroupedMatmul", 5, 1000, *grouped, mac_us=100),
    ]
    launches += [described("GroupedMatmul", 6, 300, *grouped)]
    ops = merge(op_table(tmp_path / "r.csv", launches), peaks={"tflops": 100}).ops.sort_values("op_name").fillna(0)
    assert rows(ops, "tflops", "peak_share") == [(40, 0.4), (20, 0.2), (0, 0), (0, 0), (40, 0.4), (0, 0), (0, 0)]


def test_the_conversion_of_its_filter_gives_a_first_layers_true_channels(tmp_path):
    convert = described("TransData", 0, 5, "64,3,5,5", "FLOAT", "25,4,16,8", "FLOAT", ("NCHW", "FRACTAL_Z"))
    tensors = ("10,1,104,104,8;25,4,16,8", "FLOAT;FLOAT", "10,8,100,100,8", "FLOAT", PACKED)
    first = described("Conv2D", 1, 96, *tensors, **{"HF32 Eligible": "YES"})
    ops = merge(op_table(tmp_path / "r.csv", [convert, first]), peaks={"tflops": 100}).ops
    assert rows(ops, "tflops", "peak_share")[0] == (10, 0.2)  # 2 x 100,000 places x 4,800 weights, of half the peak


def test_a_matmul_has_its_sizes_unless_its_launches_differ_in_them(tmp_path):
    launches = [described("BatchMatMul", 0, 9, "4,5,3;4,7,5", "FLOAT;FLOAT", "4,3,7", "FLOAT")]
    launches += [described("MatMul", 1, 3, "4,9;4,9", "FLOAT;FLOAT", shape, "FLOAT") for shape in ("4,4", "9,9")]
    ops = Alone(op_table(tmp_path / "r.csv", launches)).ops.fillna(0)
    assert rows(ops, "M", "K", "N", "batch") == [(3, 5, 7, 4), (0, 0, 0, 1)]
