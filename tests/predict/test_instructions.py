"""What each instruction accepts and produces."""

import subprocess
import sys

import pytest

from opsweep import predict
from opsweep.predict import Core, Tensor, VecScope, mmad, rv_vadd, set_flag, vadd, vcadd, vconv, wait_flag
from opsweep.predict.errors import KernelError
from tests.predict.shorthand import filled, gm, loaded, rows, runs, trace_of, traced


def test_there_are_69_names_and_importing_them_loads_no_heavy_library():
    code = "import sys, opsweep.predict as p; print(len({n for n in p.__all__ if callable(getattr(p, n))}), "
    code += "sys.modules.keys() & {'numpy', 'pandas', 'matplotlib'})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "69 set()"


@pytest.mark.parametrize(
    ("name", "dtype", "size", "more", "output", "ops", "shown"),
    [
        ("vexp", "FP32", [4, 8], {}, ("FP32", [4, 8]), 32, "VEXP"),
        ("vtranspose", "BOOL", [16, 16], {}, ("BOOL", [16, 16]), 256, "VTRANSPOSE"),
        ("vconv", "FP16", [8], {"dtype": "INT4"}, ("INT4", [8]), 8, "VCONV"),
        ("vconv_vdeq", "INT16", [8], {"dtype": "INT8"}, ("INT8", [8]), 8, "VCONVVDEQ"),
        ("vcadd", "FP16", [4, 64], {"reduce_num": 8}, ("FP16", [4, 8]), 256, "VCADD"),
        ("vcmax", "FP16", [4, 64], {"reduce_num": 64}, ("FP16", [4]), 256, "VCMAX"),
        ("vcmin", "FP32", [64], {"reduce_num": 64}, ("FP32", [1]), 64, "VCMIN"),
        ("vbrcb", "UINT16", [4, 2], {"broadcast_num": 8}, ("UINT16", [4, 16]), 64, "VBRCB"),
        ("vector_dup", "INT32", [1], {"fill_shape": [3, 5]}, ("INT32", [3, 5]), 15, "VECTORDUP"),
        ("vadds", "INT16", [8], {"y": 2.5}, ("INT16", [8]), 8, "VADDS"),
        ("vaxpy", "FP16", [8], {"y": None, "if_mix": True}, ("FP32", [8]), 8, "VAXPY"),
        ("vaddreluconv", "FP32", [8], {"y": gm(8)}, ("FP16", [8]), 8, "VADDRELUCONV"),
        ("vmulconv", "FP16", [8], {"y": gm(8), "dtype": "UINT8"}, ("UINT8", [8]), 8, "VMULCONV"),
        ("vreducev2", "UINT32", [64], {"y": 1, "reserve_num": 5}, ("UINT32", [5]), 64, "VREDUCEV2"),
        ("vbitsort", "FP16", [2, 8], {"y": gm(8)}, ("FP16", [4, 16]), 16, "VBITSORT"),
        ("vmrgsort", "FP32", [8], {"y": gm(4, dtype="UINT64")}, ("FP32", [8]), 8, "VMRGSORT"),
    ],
)
def test_an_instruction_shapes_its_output_and_nothing_else(name, dtype, size, more, output, ops, shown):
    with traced() as chip:
        x, result = filled("UB", *size, dtype=dtype, format="NZ"), Tensor("UB", "INT64", [999], "ND")
        assert getattr(predict, name)(x=x, **more, **{"z" if "y" in more else "y": result})() == (result,)
    assert (result.dtype, result.size, result.format, x.size) == (*output, "NZ", size)
    assert rows(chip.output_dir, "Instruction_statistic.csv")[shown]["Ops"] == str(ops)


def test_a_reduction_costs_the_same_whatever_it_leaves_and_keeps_its_sources_shape():
    with traced() as chip:
        source, tile = gm(16, 512), Tensor("UB")
        tile.load(source)
        vcadd(tile, Tensor("UB"), 1)()
        vcadd(tile, Tensor("UB"), 512)()
    first, second = runs(chip, "VCADD")
    assert first.args == second.args
    assert source.size == tile.size == [16, 512]


@pytest.mark.parametrize(("b_format", "expected"), [("ND", "NZ"), ("NC1HWC0", "NC1HWC0")])
def test_mmad_makes_a_new_tensor_in_l0c(b_format, expected):
    with traced():
        b = Tensor("L0C", "FP32", [32, 16], b_format)
        (c,) = mmad(filled("L0A", 32, 48, format="NZ"), filled("L0B", 48, 16), b, is_inited=True)()
    assert (c.mem_type, c.dtype, c.size, c.format) == ("L0C", "FP32", [32, 16], expected)
    assert c is not b


@pytest.mark.parametrize(
    ("key", "size"),
    [
        (slice(2, 5), [3, 6, 4]),
        (slice(6, 99), [2, 6, 4]),
        (slice(None, None, -3), [3, 6, 4]),
        ((1, slice(-2, None)), [2, 4]),
        ((slice(None), 5, slice(0, 4, 2)), [8, 2]),
        ((7,), [6, 4]),
    ],
)
def test_slices_follow_python_and_ints_drop_a_dimension(key, size):
    assert gm(8, 6, 4)[key].size == size


def test_a_load_fills_in_only_what_its_destination_lacks():
    with traced() as chip:
        tile = Tensor("L1", size=[64, 64], format="NZ")
        assert tile.load(gm(16, 16, dtype="INT4")) is None
    assert (tile.dtype, tile.size, tile.format) == ("INT4", [64, 64], "NZ")
    assert rows(chip.output_dir)["PIPE-MTE2"]["Size(B)"] == "256"


def test_a_tensor_is_valid_once_its_chip_has_been_left():
    with traced():
        tile = loaded("UB", 16)
        assert not tile.is_valid()
    assert tile.is_valid() and tile[:4].is_valid()
    tile.set_invalid()
    assert not tile.is_valid()


def test_a_vec_scope_alternates_its_pipes_and_reports_fewer_cycles_than_it_takes():
    with traced() as chip, VecScope("scope"):
        a, b = Tensor("VEC"), Tensor("VEC")
        a.load(filled("UB", 128))
        b.load(filled("UB", 128))
        rv_vadd(a, b, Tensor("VEC"))()
        Tensor("UB").load(*rv_vadd(a, b, Tensor("VEC"))())
    assert [(run.name, run.tid, run.start, run.end, run.args["Cycle"]) for run in runs(chip)] == [
        ("RV_VLD", 10, 0, 2, 1),
        ("RV_VLD", 11, 0, 2, 1),
        ("RV_VADD", 12, 2, 7, 3),
        ("RV_VADD", 13, 2, 7, 3),
        ("RV_VST", 15, 7, 9, 1),
    ]
    scope = [(event["ph"], event["tid"], event["ts"]) for event in trace_of(chip) if event["name"] == "PIPE-VEC"]
    assert scope == [("B", 7, 0), ("E", 7, 9 / 1850)]


def in_scope(action):
    with VecScope("scope"):
        action()


UB = filled("UB", 16)
MISUSE = [
    (lambda: Tensor("L2"), KernelError, "mem_type should be one of GM"),
    (lambda: Tensor("UB", "fp16"), KernelError, "dtype"),
    (lambda: Tensor("UB", format=["ND"]), KernelError, "format"),
    (lambda: Tensor("UB", is_inited=1), KernelError, "is_inited"),
    *((lambda size=size: Tensor("UB", size=size), KernelError, "size") for size in ((4,), [], [True], [-1], [1.0], 4)),
    (lambda: Tensor("UB", size=[2**16, 2**15]), KernelError, "2,147,483,648 elements"),
    (lambda: gm(4, 4)[3], TypeError, r"t\[3:4\]"),
    (lambda: gm(4, 4)[:, "a"], TypeError, "slices and ints"),
    (lambda: gm(4, 4)[4, :], KernelError, "outside 0..3"),
    (lambda: gm(4, 4)[-1, :], KernelError, "outside 0..3"),
    (lambda: gm(4, 4)[1, 1], KernelError, "drops every dimension"),
    (lambda: gm(4)[:, :], KernelError, "2 indices"),
    (lambda: Tensor("UB")[:], KernelError, "before it has a size"),
    (lambda: Tensor("UB").load(Tensor("GM", "FP16", [4])), KernelError, "no format"),
    (lambda: gm(16).load(vadd(UB, UB, Tensor("UB"))()), KernelError, r"take its \[0\]"),
    (lambda: Tensor("UB", "FP32").load(gm(4)), KernelError, "FP16 into FP32"),
    (lambda: Tensor("UB", size=[3]).load(gm(4)), KernelError, "more elements"),
    (lambda: Tensor("L0C").load(filled("L1", 4)), KernelError, "no path from L1 to L0C"),
    (lambda: Tensor("UB", format="NZ").load(gm(4)), KernelError, "cannot convert ND to NZ"),
    (lambda: Tensor("L1", format="ND").load(gm(4, format="NZ")), KernelError, "it converts ND to NZ"),
    (lambda: Tensor("UB").load(gm(4, dtype="BOOL")), KernelError, "cannot be moved"),
    *((lambda r=r: Tensor("L0A").load(gm(4), repeat=r), KernelError, "repeat") for r in (0, 1.0, True, None)),
    (lambda: Tensor("UB").load(gm(4), set_value=-1.0), KernelError, "set_value"),
    (lambda: Tensor("UB").load(gm(4), expect_value="1"), KernelError, "expect_value"),
    (lambda: Tensor("UB").load(gm(2**30)), KernelError, "2,147,483,648 bytes"),
    (lambda: Tensor("UB").load(gm(4)[9:]), SystemError, "no elements"),
    (lambda: vadd(UB, 3, Tensor("UB")), KernelError, "vadd: y should be a Tensor"),
    (lambda: vadd(Tensor("UB"), UB, UB), KernelError, "no dtype or size or format"),
    (lambda: vadd(UB, UB, None), KernelError, "the output, z,"),
    (lambda: vadd(filled("UB", 4, dtype="BF16"), UB, Tensor("UB"))(), KernelError, "cannot be BF16"),
    (lambda: vconv(UB, Tensor("UB"), 16), KernelError, "dtype"),
    (lambda: vconv(UB, Tensor("UB"), "BF16")(), KernelError, "not to BF16"),
    (lambda: predict.vaddreluconv(filled("UB", 4, dtype="INT32"), UB, Tensor("UB"))(), TypeError, "INT32"),
    (lambda: predict.vmrgsort(UB, UB, Tensor("UB"))(), KernelError, "y should be UINT64"),
    (lambda: predict.vtranspose(UB, Tensor("UB"))(), ValueError, "256"),
    (lambda: predict.vmla(UB, UB, Tensor("UB"), "yes"), KernelError, "if_mix"),
    (lambda: predict.vector_dup(UB, Tensor("UB"), (4, 4)), KernelError, "fill_shape"),
    (lambda: vcadd(UB, Tensor("UB"), 2.0), KernelError, "reduce_num"),
    (lambda: vcadd(UB, Tensor("UB"), 0)(), ZeroDivisionError, "reduce_num"),
    (lambda: mmad(UB, UB, UB)(), KernelError, "two dimensions"),
    (lambda: mmad(*[filled("L0A", 4, 4, dtype="BF16")] * 3)(), KernelError, "cannot be BF16, BF16, BF16"),
    (lambda: gm(4, dtype="INT32").load(filled("L0C", 4, dtype="FP32")), KernelError, "it can become FP16, BF16"),
    (lambda: Core("a", "b"), KernelError, "list of names"),
    (lambda: Core("a", ["b", "b"]).__enter__(), KernelError, "b is named twice"),
    (lambda: set_flag("PIPE-X", "PIPE-V", 0), KernelError, "pipe_src"),
    (lambda: set_flag("PIPE-V", None, 0), KernelError, "not None"),
    (lambda: wait_flag("PIPE-M", "PIPE-V", 65536), KernelError, "0..65535"),
    (lambda: set_flag("aic0_PIPE-M", "PIPE-V", 0), KernelError, "only one of"),
    *((lambda name=name: Core(name), KernelError, "letters or digits") for name in ("", "a_0", "a" * 129, "核", 0)),
    (lambda: Tensor("VEC").load(UB), KernelError, "VecScope"),
    (lambda: rv_vadd(*[filled("VEC", 4)] * 3)(), KernelError, "VecScope"),
    (lambda: in_scope(rv_vadd(UB, UB, UB)), KernelError, "VEC tensors"),
    (lambda: predict.Chip("Ascend910_95"), ValueError, "describes Ascend910B1"),
    (lambda: predict.Chip("Ascend910B1", 1), ValueError, "debug_mode"),
    (lambda: predict.Chip.set_cache_hit_ratio(0.5), KernelError, "cache_hit_ratio"),
    (lambda: predict.Chip.multiply_by(0.5), KernelError, "at least 1"),
    (lambda: predict.Chip.set_prof_summary_path("absent.csv"), KernelError, "absent.csv"),
]


@pytest.mark.parametrize(("misuse", "kind", "message"), MISUSE)
def test_misuse_raises_and_names_the_cause(misuse, kind, message):
    with pytest.raises(kind, match=message), predict.Chip("Ascend910B1"):
        misuse()
