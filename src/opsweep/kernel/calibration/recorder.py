"""Run a kernel once at each measured point, and time what it recorded on several versions of the chip."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from opsweep.launch.workers import Failure
from opsweep.predict.isolation import Request
from opsweep.predict.model.findings import TOO_MANY_CORES
from opsweep.predict.model.hardware import Hardware
from opsweep.predict.outputs.files import Outcome
from opsweep.predict.prediction import Prediction, summarise

Factors = Mapping[str, float]  # by quantity: what its cost is multiplied by, or the microseconds added to the launch
LAUNCH = "launch_us"


@dataclass(frozen=True)
class Recording:
    """The prediction under the first of the factors that were asked for, and the total under each."""

    prediction: Prediction
    totals_us: list[float]


def scaled(chip: Hardware, factors: Factors) -> Hardware:
    """Rounded as in a chips file."""
    changes: dict[str, Any] = {name: round(getattr(chip, name) / own, 1) for name, own in factors.items()}
    changes[LAUNCH] = chip.launch_us + factors.get(LAUNCH, 0)
    return replace(chip, **changes)


def record(
    request: Request, clock_mhz: float | None, asked: Sequence[tuple[dict[str, Any], Sequence[Factors]]]
) -> list[Recording | Failure]:
    """`asked` has each point's arguments, and the versions of the chip to time it on."""
    answers: list[Recording | Failure] = []
    for params, versions in asked:
        patient = replace(request, timeout_s=request.timeout_s * len(versions))
        *earlier, last = patient.run(params, partial(_recording, clock_mhz, versions))
        if earlier and isinstance(last, Recording):
            last = Failure("the script opens several Chips, and a measurement can stand for only one")
        answers.append(last)
    return answers


def _recording(clock_mhz: float | None, versions: Sequence[Factors], outcome: Outcome, _: int) -> Recording | Failure:
    for finding in outcome.prediction.findings:
        if finding.kind == TOO_MANY_CORES:  # blocks that take turns on a core would be timed side by side
            return Failure(finding.message)
    chip = outcome.prediction.hardware
    first, *others = (scaled(replace(chip, clock_mhz=clock_mhz or chip.clock_mhz), own) for own in versions)
    prediction = summarise(outcome.scheduler.schedule(first))
    totals = [prediction.total_cycles, *map(outcome.scheduler.total_cycles, others)]
    return Recording(prediction, list(map(prediction.us, totals)))
