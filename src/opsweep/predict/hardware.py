"""Chips' clocks, core counts and buffer capacities, read from a TOML file."""

import math
import os
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BUILT_IN_CHIPS = Path(__file__).with_name("chips.toml")
BUFFERS = ("UB", "L1", "L0A", "L0B", "L0C", "BT", "FB")


@dataclass(frozen=True)
class Hardware:
    name: str
    clock_mhz: float
    cores: dict[str, int]  # by engine: cube, vector
    capacity_bytes: dict[str, int]  # of one core, by memory


def chips_file(chosen: Path | None = None) -> Path:
    return chosen or Path(os.environ.get("OPSWEEP_CHIPS") or BUILT_IN_CHIPS)


def _read_chips(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise ValueError(f"{path}: cannot be read as a TOML file of chips: {error}") from None


def default_chip(chosen_file: Path | None = None) -> str:
    """The first in the file."""
    return next(iter(_read_chips(chips_file(chosen_file))), "")


def load_hardware(name: str, chosen_file: Path | None = None) -> Hardware:
    """Raises ValueError if the chip is unknown or badly described."""
    path = chips_file(chosen_file)
    chips = _read_chips(path)
    if not isinstance(name, str) or name not in chips:
        raise ValueError(f"unknown chip {name!r}; {path.name} describes {', '.join(chips) or 'none'}")

    def positive(*keys: str) -> Any:
        value: Any = chips[name]
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        if type(value) not in (int, float) or not 0 < value < math.inf:
            found = "it is missing" if value is None else f"found {value!r}"
            raise ValueError(f"{path}: {name}.{'.'.join(keys)} should be a positive number; {found}")
        return value

    return Hardware(
        name=name,
        clock_mhz=positive("clock_mhz"),
        cores={engine: positive(f"{engine}_cores") for engine in ("cube", "vector")},
        capacity_bytes={memory: round(positive("capacity_kib", memory) * 1024) for memory in BUFFERS},
    )
