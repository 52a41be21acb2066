"""What a kernel script can get wrong. The built-in bases are the ones that mskpp raises for the same mistakes."""


class KernelError(Exception):
    """The script misuses a tensor, an instruction, a flag or a chip."""


class EmptyMoveError(KernelError, SystemError):
    """A move of no elements."""


class DeadlockError(KernelError, RuntimeError):
    """Some instructions can never start."""


class MixedTraceError(KernelError, RuntimeError):
    """A trace was asked of a kernel with instructions both inside and outside Core blocks."""


class ParameterError(KernelError):
    """A script's kernel() cannot be called with the given parameters."""


class LimitError(KernelError):
    """The kernel is larger than the predictor takes."""
