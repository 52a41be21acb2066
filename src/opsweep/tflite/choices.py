"""The words for a choice between models: what a conversion gains and loses, and what unmeasured models may cost."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from opsweep.problems import plural
from opsweep.section import Table, duration, named, number, shorten, text_table
from opsweep.tflite.columns import EIGHT_BITS_DB, INPUT
from opsweep.tflite.settings import SETTING, variant_of

JUMP_DB = 6.0  # the error doubles
UNRELATED_DB = 3.0  # half of the signal is error
NOTABLE_UNSEEN = 0.1

Row = dict[Any, Any]


@dataclass(frozen=True)
class Loss:
    """A model against the reference: its worst output, the largest drop on the way, and its fastest setting.

    `speed_up` is over the reference under that setting. It is `proven` by intervals that lie apart, on a quiet machine.
    """

    model: str
    reference: str
    sqnr_db: float
    max_error: float
    agreement: float
    jump_layer: str
    jump_db: float
    jump_to_db: float
    inputs: str
    samples: int
    setting: str = ""
    speed_up: float = math.nan
    proven: bool = False

    @property
    def where(self) -> str:
        verb = "jumps" if self.jump_db >= JUMP_DB and self.jump_to_db <= EIGHT_BITS_DB - JUMP_DB else "grows most"
        return f"; error {verb} at {named(shorten(self.jump_layer, 32))}" if self.jump_db > 0 else ""

    @property
    def kept(self) -> str:
        if not math.isfinite(self.max_error):
            return "outputs of other sizes" if math.isnan(self.max_error) else "NaN or infinite outputs"
        if self.max_error == 0:
            return "the same outputs"
        if self.sqnr_db < math.inf:
            return f"output SQNR {self.sqnr_db:.1f} dB"
        return f"{self.agreement:.1%} of outputs agree"

    def facts(self) -> dict[str, Any]:
        """JSON has no infinity, so outputs that are the same have no SQNR there, and a `max_error` of 0."""
        return {name: None if value in (math.inf, -math.inf) else value for name, value in vars(self).items()}

    def headline(self) -> str:
        speed = "" if math.isnan(self.speed_up) else f" {'is' if self.proven else 'seems'} {self.speed_up:.2f}x as fast"
        inputs = " on random inputs" if self.inputs == "random" else ""
        return f"{named(shorten(self.model, 36))}{speed}: {self.kept}{inputs}{self.where}"


def jump_in(rows: pd.DataFrame) -> Any:
    """A model's row of errors.csv with the largest drop. One from unusually high back to the usual does not count."""
    finite = rows["sqnr_db"][rows["sqnr_db"].abs() < math.inf]
    usual_db = max(EIGHT_BITS_DB, finite.median() if len(finite) else 0)
    harm_db = rows["drop_db"].clip(upper=usual_db - rows["sqnr_db"])
    return rows.assign(harm_db=harm_db).sort_values("harm_db", ascending=False, kind="stable").iloc[0]


def losses(errors: pd.DataFrame, timed: pd.DataFrame) -> list[Loss]:
    """The fastest first. `timed` has the settings in that order."""
    found = []
    for model, rows in errors.groupby("model", sort=False) if len(errors) else ():
        outputs, first, jump = rows[rows["is_output"]], rows.iloc[0], jump_in(rows)
        loss = Loss(
            model=str(model),
            reference=first["reference"],
            sqnr_db=outputs["sqnr_db"].min(),
            max_error=outputs["max_error"].max(skipna=False),
            agreement=outputs["agreement"].min(),
            jump_layer=jump["layer"] or f"node {jump['node']:.0f}",
            jump_db=jump["drop_db"],
            jump_to_db=jump["sqnr_db"],
            inputs=first["inputs"],
            samples=int(first["samples"]),
        )
        found.append(_with_speed_up(loss, timed))
    return sorted(found, key=lambda loss: (math.isnan(loss.speed_up), -loss.speed_up))


def _with_speed_up(loss: Loss, timed: pd.DataFrame) -> Loss:
    ours, theirs = (timed[timed["model"] == name] for name in (loss.model, loss.reference))
    # A model's only signature may have another name in another conversion.
    keys = [key for key in SETTING[1:] if key != "signature" or ours[key].nunique() > 1]
    pairs = ours.merge(theirs, on=keys, suffixes=("", "_r"))
    if pairs.empty:
        return loss
    pair = pairs.iloc[0]
    apart = pair["high_us"] < pair["low_us_r"] or pair["high_us_r"] < pair["low_us"]
    proven = bool(apart and not (pair["busy"] or pair["busy_r"]))
    return replace(loss, setting=variant_of(pair), speed_up=pair["time_us_r"] / pair["time_us"], proven=proven)


def best_estimates(estimates: pd.DataFrame) -> list[Row]:
    """Each model's fastest setting, the fastest model first."""
    columns = ["model", "setting", "time_us", "low_us", "high_us", "unseen_share", "learnt_from", "source"]
    columns += ["input_shapes", "guessed_shapes"]
    if estimates.empty:
        return []
    return estimates.sort_values("time_us").drop_duplicates("model")[columns].to_dict("records")


def estimates_headline(estimates: Sequence[Row]) -> str:
    first = estimates[0]
    least = f", the least of {len(estimates):,} models" if len(estimates) > 1 else ""
    model = named(shorten(first["model"], 36))
    return f"{model} is estimated at {duration(first['time_us'])} ({_interval(first)}){least}"


def sentences(losses: Sequence[Loss], estimates: Sequence[Row]) -> Iterator[str]:
    for loss in losses[:1]:
        if loss.setting:
            doubt = "" if loss.proven else ", and may be noise"
            yield f"The speed-up over {named(loss.reference)} is that with {loss.setting}{doubt}."
        else:
            yield f"For a speed-up, {named(loss.reference)} has to be timed too: list it under `model`."
        yield from _error(loss)
    if losses and estimates:  # the headline and the table have no room for an interval then
        yield f"{estimates_headline(estimates)}."
    for first in estimates[:1]:
        yield f"The estimates are not measured, but learnt from {plural(first['learnt_from'], 'measured model')}."
    for row in [row for row in estimates if row["guessed_shapes"]][:1]:
        yield f"The open shape of {named(row['model'])} was guessed, as {named(row['input_shapes'])}."
    if unseen := [row for row in estimates if row["unseen_share"] >= NOTABLE_UNSEEN]:
        worst = max(unseen, key=lambda row: row["unseen_share"])
        yield f"{worst['unseen_share']:.0%} of the work of {named(worst['model'])} is unlike any that was measured."


def _error(loss: Loss) -> Iterator[str]:
    inputs = f"{plural(loss.samples, 'input')} from `data`"
    if loss.inputs == "random":
        inputs = f"{plural(loss.samples, 'random input')}; give `data` for real ones"
    differ = f"differ by up to {number(loss.max_error)}" if math.isfinite(loss.max_error) else "differ"
    agree = "" if math.isnan(loss.agreement) else f" and agree on {loss.agreement:.1%} of their answers"
    yield f"The outputs {differ}{agree}, over {inputs}."
    if 0 < loss.jump_db < math.inf:
        yield f"At {named(loss.jump_layer)} the SQNR drops by {loss.jump_db:.1f} dB, to {loss.jump_to_db:.1f} dB."
    if loss.jump_layer == INPUT and loss.jump_db >= JUMP_DB:
        yield "The inputs do not suit the range that the model was calibrated for, so check how they are scaled."
    elif -math.inf < loss.jump_to_db < UNRELATED_DB:
        yield "Next to nothing of the signal is left there, so check that both files have the same weights."


def brief(timed: pd.DataFrame, losses: Sequence[Loss], estimates: Sequence[Row], rows: int) -> Table:
    """The measured models that were compared, each under the setting of its speed-up, and then the estimated ones."""
    cells: dict[str, Row] = {}
    for loss in losses[: rows - 1 - bool(estimates)]:
        for model in (loss.reference, loss.model):
            settings = timed[timed["model"] == model].to_dict("records")
            own = [row for row in settings if loss.setting in ("", variant_of(row))]
            cells.setdefault(model, {"model": shorten(model, 40)} | (_measured(own[0]) if own else {}))
        cells[loss.model] |= {
            "speed-up": f"{loss.speed_up:.2f}x" if loss.setting else "",
            "output SQNR": f"{loss.sqnr_db:.1f} dB" if math.isfinite(loss.sqnr_db) else "",
            "agreement": "" if math.isnan(loss.agreement) else f"{loss.agreement:.1%}",
        }
    table = list(cells.values())
    for row in estimates[: rows - len(table)]:
        table.append({"model": shorten(row["model"], 40), "estimate": duration(row["time_us"])})
        if not losses:
            unseen = f"{row['unseen_share']:.0%}"
            table[-1] |= {"95% interval": _interval(row), "unseen": unseen, "setting": row["setting"]}
    headings = list(dict.fromkeys(heading for row in table for heading in row))
    return text_table("Models", headings, ([row.get(heading, "") for heading in headings] for row in table))


def size(count: float) -> str:
    """Bytes in the unit that suits them."""
    if count < 2**10:
        return f"{count:.0f} bytes"
    scale, unit = (2**20, "MiB") if count >= 2**20 else (2**10, "KiB")
    return f"{number(count / scale)} {unit}"


def _measured(setting: Row) -> Row:
    peak = setting["peak_activation_bytes"]
    return {"latency": duration(setting["time_us"]), "activations": "" if pd.isna(peak) else size(peak)}


def _interval(row: Row) -> str:
    return f"{duration(row['low_us'])} to {duration(row['high_us'])}"
