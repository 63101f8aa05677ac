"""The errors that the library raises on purpose. Each message is one line that names the cause."""


class IntrinsicError(Exception):
    """Base class: the command line prints these without a traceback."""


class InputError(IntrinsicError, ValueError):
    """An image, file, model or option that cannot be used as given."""


class SolverError(IntrinsicError, RuntimeError):
    """A reconstruction that did not reach its tolerance, after `steps` and with this relative `residual`."""

    def __init__(self, message: str, steps: int = 0, residual: float = 1.0) -> None:
        super().__init__(message)
        self.steps = steps
        self.residual = residual
