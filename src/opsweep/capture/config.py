"""A capture study's settings. config/schemas/capture.schema.yaml checks them, and the manual explains them."""

from dataclasses import dataclass, field

from opsweep.config.study import ProfileSettings, RunSettings, as_list

Word = str | int | float


@dataclass(frozen=True, kw_only=True)
class CaptureProfile(ProfileSettings):
    command: tuple[Word, ...]
    profiler: str = "msprof"
    msprof_args: tuple[Word, ...] = ()
    env: dict[str, Word] = field(default_factory=dict)
    devices: tuple[int, ...] = (0,)


@dataclass(frozen=True, kw_only=True)
class Peaks:
    """One device's data sheet: its 16-bit matrix arithmetic and its memory bandwidth."""

    tflops: float | None = None
    gb_per_s: float | None = None


@dataclass(frozen=True, kw_only=True)
class CaptureSettings(RunSettings):
    steps: int | str | list[int | str] | None = None
    peaks: Peaks = field(default_factory=Peaks)
    profile: CaptureProfile | None = None

    @property
    def step_ranges(self) -> list[tuple[int, int]]:
        """The first and last step of each entry of `steps`. There are none if every step counts."""
        ends = [str(entry).split("-") for entry in as_list(self.steps)]
        return [(int(entry[0]), int(entry[-1])) for entry in ends]
