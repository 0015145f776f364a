"""The error that commands show as one line, with no traceback."""


class InputError(ValueError):
    """Something the user gave cannot be used. The message names it and says why."""
