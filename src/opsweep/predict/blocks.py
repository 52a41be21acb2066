"""The `with` blocks that say where instructions run."""

import re
from typing import Self

from opsweep.predict.errors import KernelError
from opsweep.predict.program import Scope, recorder


class Core:
    """Instructions inside go to the pipes of the core with this name, which can be entered again."""

    def __init__(self, name: str) -> None:
        if not isinstance(name, str) or not re.fullmatch("[A-Za-z0-9]{1,128}", name):
            raise KernelError(f"a Core's name should be 1 to 128 ASCII letters or digits, such as aic0, not {name!r}")
        self.name = name

    def __enter__(self) -> Self:
        recorder.program.enter_core(self.name)
        return self

    def __exit__(self, *_: object) -> None:
        recorder.program.enter_core("")


class VecScope:
    """The block in which VEC tensors and the rv_* instructions can be used."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __enter__(self) -> Self:
        program = recorder.program
        self._outer = program.scope
        if self._outer is None:
            program.scope = Scope(program.core.name, len(program.operations))
            program.scopes.append(program.scope)
        return self

    def __exit__(self, *_: object) -> None:
        program = recorder.program
        if self._outer is None and program.scope:
            program.scope.stop, program.scope = len(program.operations), None
