"""The error that commands show as one line, with no traceback."""


class InputError(ValueError):
    """Something the user gave cannot be used. The message names it and says why."""


def one_line(error: BaseException) -> str:
    """What went wrong. An error that no input explains is given with its type."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.filename}: " * bool(error.filename) + str(error.strerror or error)
    return ": ".join([type(error).__name__, *str(error).strip().splitlines()[:1]])
