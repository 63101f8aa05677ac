"""The errors that the library raises on purpose. Each message is one line that names the cause."""


class IntrinsicError(Exception):
    """Base class: the command line prints these without a traceback."""


class InputError(IntrinsicError, ValueError):
    """An image, file, model or option that cannot be used as given."""


class SolverError(IntrinsicError, RuntimeError):
    """A reconstruction that did not reach its tolerance."""
