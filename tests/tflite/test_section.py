"""Figures and the report's section, from synthetic timings."""

from contextlib import chdir

from matplotlib.image import imread

from opsweep.config.study import Study
from opsweep.tables.write import write_csv
from opsweep.tflite.section import plot_study
from tests.tflite.outputs import Row, log
from tests.tflite.pipeline import run_study


def section_of(campaign, files):
    merged = run_study(campaign, files)
    tables = {name: f"{name}.csv" for name in ("settings", "layers", "blocks", "op_types", "absent_layers")}
    with chdir(campaign.folder):
        for name, path in tables.items():
            write_csv(getattr(merged, name), path)
        figures = {name: f"{name}.png" for name in ("top_layers", "latency", "blocks", "op_types")}
        return plot_study(Study("net", "tflite", {"label": "Synthetic data"}), tables, figures)


def test_two_thousand_ops_and_many_models_give_a_short_section(campaign):
    rows = [Row("CONV_2D", f"[net/$x^{node}$/{'long_' * 30}/Conv2D]:{node}", 0.01 + node / 1e3) for node in range(2000)]
    others = "".join(log(graph=f"m{n}.tflite", mean_us=10**6 + n) for n in range(100))
    section = section_of(campaign, {"big.log": log(rows, mean_us=220_000), "others.log": others})
    assert "from 220.0 ms" in section.answer and "layer is $x^1999$/long_" in section.answer
    assert [(len(table.rows), table.total_rows) for table in section.tables] == [(100, 101), (100, 2001)]
    assert [imread(campaign / picture.path).shape[0] < 1200 for picture in section.pictures] == [True] * 4


def test_a_study_without_usable_runs_says_so(campaign):
    section = section_of(campaign, {"a.log": "STARTING!\n"})
    assert (section.answer, section.pictures) == ("No usable runs.", ())


def test_logs_without_tables_give_only_the_latency(campaign):
    section = section_of(campaign, {"a.log": log(threads=1, mean_us=900), "b.log": log(threads=2, mean_us=500)})
    assert section.answer == "Over 2 settings, an inference takes from 500.0 µs (2 threads) to 900.0 µs."
    assert [picture.path for picture in section.pictures] == ["latency.png"]
