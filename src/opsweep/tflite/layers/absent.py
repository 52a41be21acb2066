"""Says why a layer has no time of its own."""

from collections.abc import Collection, Sequence

from opsweep.tflite.layers.keras import LayerList, Role
from opsweep.tflite.layers.match import Match

_BY_ROLE = {Role.INPUT: "an input", Role.IDLE: "does nothing at inference"}
_MAYBE = "may be part of the unattributed time"


def absent_layers(
    matches: Sequence[Match], layers: LayerList | None, timed: Collection[str], gaps: Collection[str], kernels: bool
) -> dict[str, str]:
    """The reason for each layer that is not among the `timed` ones.

    `gaps` has the keys of NO_LAYER that the run's rows have, and `kernels` says that XNNPACK's kernels were placed.
    """
    unnamed = _MAYBE if set(gaps) - {"conversion"} else "the converter left no operator for it"
    reasons = {path: _BY_ROLE.get(layer.role, unnamed) for path, layer in (layers.layers if layers else {}).items()}
    reasons |= {other: f"fused into {match.layer}" for match in matches for other in match.fused_with}
    if "partition" in gaps or "delegate_kernel" in gaps:
        rowless = "ran inside the delegate, with no row of its own"
    elif "unplaced" in gaps:
        rowless = _MAYBE
    else:
        rowless = "XNNPACK merged it into a neighbour or dropped it" if kernels else "the profile has no row for it"
    reasons |= dict.fromkeys((match.layer for match in matches), rowless)
    return {path: reason for path, reason in reasons.items() if path and path not in timed}
