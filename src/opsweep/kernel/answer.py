"""One prediction as `opsweep predict` shows it, and the words that a study shares with it. It needs no pandas."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, astuple
from pathlib import Path
from typing import Any

from opsweep.predict.prediction import Prediction
from opsweep.section import Section, Table, duration, named, text_table

SHOWN = 5
FULL_BUS = 0.9  # pipes count their waits for the bus as busy time, so past this share it is the bus that binds


def bound_by(pipe: str, utilisation: float, bus_utilisation: float | None) -> str:
    if bus_utilisation is not None and bus_utilisation >= FULL_BUS:
        return f"bound by the memory bus ({bus_utilisation:.0%} busy)"
    return f"bound by {named(pipe)} ({utilisation:.0%} busy)"


def path_table(steps: Iterable[Sequence[Any]]) -> Table:
    """From rows like those of critical_path.csv."""
    rows = [(source, f"{count:,} x", name, duration(us), f"{share:.0%}") for source, name, count, us, share in steps]
    return text_table(
        "Predicted critical path", ("critical path", "count", "instruction", "time", "share"), rows[:SHOWN]
    )


def prediction_section(prediction: Prediction, files: Sequence[Path], remark: str = "") -> Section:
    chip, total, bound, path = prediction.hardware, prediction.total_cycles, prediction.bound, prediction.critical_path
    which = f"a calibrated {chip.name}" if chip.calibrated else chip.name
    headline = f"Predicted to take {duration(prediction.total_us)} on {which}"
    if not prediction.fits:
        headline += ", but it does not fit the chip"
    elif bound:
        headline += f", {bound_by(bound.name, bound.cycles / total, prediction.bus_utilisation)}"
    sentences = [
        prediction.memory_note,
        f"The chip is calibrated to {chip.calibrated}." if chip.calibrated else "",
        f"Assumed: {'; '.join(prediction.assumptions)}." if prediction.assumptions else "",
        remark,
        f"Files: {files[0].parent}" if files else "",
    ]
    facts = {
        "chip": chip.name,
        "total_us": prediction.total_us,
        "fits": prediction.fits,
        "bound": bound.name if bound else None,
        "l2_hit_ratio": prediction.l2_hit_ratio,
        "bus_utilisation": prediction.bus_utilisation,
        "instruction_count": prediction.instruction_count,
        "pipes_us": {pipe.name: prediction.us(pipe.cycles) for pipe in prediction.pipes},
        "critical_path": [asdict(step) | {"time_us": prediction.us(step.cycles)} for step in path],
        "peak_bytes": prediction.peak_bytes,
        "assumptions": prediction.assumptions,
        "calibrated": chip.calibrated,
        "files": list(map(str, files)),
    }
    brief = path_table((*astuple(step)[:3], prediction.us(step.cycles), step.cycles / total) for step in path)
    return Section(" ".join(filter(None, sentences)), headline=headline, brief=brief, facts=facts)
