"""What every way to measure is given."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from opsweep.tflite.calls import Call
from opsweep.tflite.config import GridPoint
from opsweep.tflite.data import Array, as_input, spread
from opsweep.tflite.model.graph import Model

MAX_FED_BYTES = 256_000_000


@dataclass(frozen=True)
class Subject:
    """One setting of one model. `samples` follow the call's inputs, and there are none without `data`."""

    point: GridPoint
    model: Model
    call: Call
    samples: Sequence[Array] = ()

    def write_samples(self, folder: Path, most: int | None = None) -> None:
        """Each input of each sample as the bytes of its tensor, in a file called SAMPLE.TENSOR."""
        samples = spread(self.samples, most or max(MAX_FED_BYTES // sum(own[0].nbytes for own in self.samples), 1))
        for index, own in zip(self.call.graph.inputs, samples, strict=True):
            for number, values in enumerate(as_input(self.call.graph.tensors[index], own)):
                (folder / f"{number}.{index}").write_bytes(values.tobytes())
