"""What the report says and shows of a calibration."""

from collections.abc import Iterator

import pandas as pd

from opsweep import figures
from opsweep.figures import BLUE, GREY, MICROSECONDS, ORANGE, Chart
from opsweep.kernel.batch import Calibration
from opsweep.predict.model.hardware import Hardware
from opsweep.problems import plural
from opsweep.section import Section, text_table
from opsweep.study_page import Page
from opsweep.tables.write import read_result

# The models that are shown, by the stem of their columns in calibration.csv.
MODELS = {
    "held_out": "calibrated",
    "uncalibrated": "uncalibrated",
    "roofline": "roofline",
    "scaled_roofline": "scaled roofline",
}
MARKS = {"uncalibrated": ("x", ORANGE), "roofline": ("+", GREY), "held_out": ("o", BLUE)}
HEADINGS = {
    "held_out_us": f"calibrated, left out ({MICROSECONDS})",
    **{f"{stem}_error": f"{name} error" for stem, name in MODELS.items()},
    "uncalibrated_ratio": "measured / uncalibrated",
    "calibrated_ratio": "measured / calibrated",
}
ROOFLINE_NOTE = (
    "The roofline is the longer of the arithmetic and the memory traffic, each at the chip's peak rate. "
    "The scaled one is multiplied by a factor that is fitted in the same way, without the point itself."
)


def show_calibration(page: Page, calibration: Calibration | None) -> Section:
    """Add a fit's figure, tables and notes to the page, and return what is said of it."""
    if calibration is None or calibration.hardware is None:
        return Section(f"The model is not calibrated: {calibration.refusal}" if calibration else "")
    points = read_result(page.files["calibration"], ["point", "arguments"])
    errors = [f"{stem}_error" for stem in MODELS]
    shown = points[["arguments", "measured_us", "held_out_us", *errors]]
    page.figure("measured", _errors, points)
    page.table("Error on each measured point", "calibration", shown, percent=errors, headings=HEADINGS)
    pipes = read_result(page.files["calibration_pipes"])
    page.table("Busy time of each pipe", "calibration_pipes", pipes, headings=HEADINGS)
    page.notes += [*_fit_notes(calibration, calibration.hardware), ROOFLINE_NOTE]
    sizes = {stem: points[f"{stem}_error"].abs() for stem in MODELS}
    medians = {stem: float(own.median()) for stem, own in sizes.items()}
    count = plural(calibration.groups, calibration.left_out)
    rows = [(name, f"{medians[stem]:.1%}", f"{sizes[stem].max():.0%}") for stem, name in MODELS.items()]
    rival = min(MODELS, key=medians.__getitem__)
    headline = f"Calibrated to a median error of {medians['held_out']:.1%} on {count}, each left out of the fit"
    return Section(
        _fitted(calibration, calibration.hardware),
        headline=headline + (f"; {MODELS[rival]} is closer" if rival != "held_out" else ""),
        brief=text_table("Error of each model", ("model", "median error", "worst"), rows),
        facts={"median_errors": medians, "fitted": calibration.fitted},
    )


def _fitted(calibration: Calibration, hardware: Hardware) -> str:
    words = {
        "bus_gb_s": f"a bus of {hardware.bus_gb_s:,.0f} GB/s",
        "l2_read_rate": f"reads from L2 at {hardware.l2_read_rate:.0f} bytes a cycle",
        "launch_us": f"a launch of {hardware.launch_us:g} {MICROSECONDS}",
    }
    fitted = [words[name] for name in calibration.fitted]
    return f"The fit gives {', '.join(fitted)}." if fitted else "The measurements support no change to the chip."


def _fit_notes(calibration: Calibration, hardware: Hardware) -> Iterator[str]:
    if hardware.clock_mhz != calibration.nominal_mhz:
        yield (
            f"The chip was measured at {hardware.clock_mhz:,g} MHz, not its usual {calibration.nominal_mhz:,g}, "
            "and all models here use that clock."
        )
    if calibration.folds < calibration.groups:
        yield f"The {calibration.left_out}s were left out in {calibration.folds} groups."
    yield "`chips.toml`, beside the tables, holds the result for other studies and `opsweep predict --chips`."


def _errors(chart: Chart, points: pd.DataFrame) -> str:
    axes = chart.axes("Predicted and measured", 3.6)
    axes.axhline(1, color=figures.BLACK, linewidth=0.8)
    for stem, (marker, colour) in MARKS.items():
        errors = points[f"{stem}_error"]
        meaning = f"{MODELS[stem]} (median error {errors.abs().median():.0%})"
        axes.loglog(points["measured_us"], errors + 1, marker, color=colour, label=meaning)
    axes.set_ylabel("predicted / measured")
    for axis in (axes.xaxis, axes.yaxis):
        figures.plain_log_ticks(axis)
    figures.time_axis(axes.xaxis, "measured time")
    axes.grid()
    return "Each measured point under three models. Its calibrated time comes from a fit without it."
