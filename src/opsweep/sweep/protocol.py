"""The order in which a harness launches its kernels."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from opsweep.config.study import Study
from opsweep.problems import ConfigError
from opsweep.runs.model import Run
from opsweep.sweep.config import SweepSettings
from opsweep.text import column_key

# setting: (variable, default, least)
VARIABLES = {"warmup": ("WARM_UP_TIMES", 10, 0), "cycles": ("PERF_TEST_CYCLE_TIMES", 3, 1)}


@dataclass(frozen=True)
class Protocol:
    """For each shape, `warmup` launches and then `cycles` launches of each tiling. The fields are the config keys.

    `searched` has the keys of a search space's columns, none of which is a note.
    """

    warmup: int = 10
    cycles: int = 3
    kernel: str = ""
    shape: tuple[str, ...] = ()
    ranks: int | None = None
    rank_by: str = "slowest"
    call: tuple[str, ...] = ()
    params: tuple[str, ...] = ()
    time: str = ""
    peak_tflops: float | None = None
    searched: tuple[str, ...] = ()

    @classmethod
    def of(cls, settings: Mapping[str, Any], prefix: str = "") -> "Protocol":
        """From a study's settings, with the environment for the counts that they leave open."""
        given = {own.name: value for own in fields(cls) if (value := settings.get(own.name))}
        given |= {name: tuple(value) for name, value in given.items() if isinstance(value, list)}
        given |= {name: _count(settings, name) for name in VARIABLES}
        protocol = cls(**given)
        for key, pattern in (("kernel", protocol.kernel), *(("call", pattern) for pattern in protocol.call)):
            try:
                re.compile(pattern)
            except re.error as error:
                raise ConfigError(f"{prefix}{key}: should be a regular expression ({error}).") from None
        return protocol

    @property
    def env(self) -> dict[str, str]:
        return {variable: str(getattr(self, name)) for name, (variable, _, _) in VARIABLES.items()}


def protocol_of(study: Study, run: Run | None = None) -> Protocol:
    """A run of an older tag is read with the counts that it was measured with."""
    stored = dict(run.measurement.settings) if run and run.measurement else {}
    if run and run.measurement and "script" in stored:  # only running it showed the columns of its space
        stored["searched"] = list(map(column_key, run.measurement.point["tilings"][0].split(",")))
    elif stored.get("search"):
        stored["searched"] = stored["search"].get("columns")
    return Protocol.of(vars(study.typed(SweepSettings)) | stored, f"studies.{study.name}.")


def _count(settings: Mapping[str, Any], name: str) -> int:
    variable, default, least = VARIABLES[name]
    given = settings.get(name)
    source, text = (variable, os.getenv(variable, "").strip() or str(default)) if given is None else (name, str(given))
    if not text.isdecimal() or int(text) < least:
        raise ConfigError(f'{source}: should be a whole number of at least {least}; found "{text}".')
    return int(text)
