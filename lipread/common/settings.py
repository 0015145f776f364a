"""From settings to the objects that they describe."""

import hashlib
import inspect
import json
from collections.abc import Collection, Mapping
from pkgutil import resolve_name
from typing import Any

from lipread.errors import InputError


def build(group: str, classes: Mapping[str, str], settings: Mapping[str, Any], *first: Any) -> Any:
    """Call the class that `settings["name"]` picks, with `first` and then the other settings.

    Settings also come from model files, so they choose among `classes` and cannot name other code.
    """
    options = dict(settings)
    name = options.pop("name")
    factory = chosen(group, classes, name)
    parameters = inspect.signature(factory).parameters
    for key, value in options.items():
        if key not in parameters:
            raise InputError(f"{group}={name} has no setting {key}")
        if (wanted := parameters[key].annotation) in (int, float):
            check_number(f"{group}.{key}", value, whole=wanted is int)
    try:
        return factory(*first, **options)
    except ValueError as error:
        raise InputError(f"{group}={name}: {error}") from None


def chosen(group: str, classes: Mapping[str, str], name: str) -> Any:
    if name not in classes:
        raise InputError(f"{group}={name} is not one of {', '.join(classes)}")
    return resolve_name(classes[name])


def check_number(name: str, value: object, whole: bool = True, least: float | None = None) -> None:
    if not isinstance(value, int if whole else int | float) or isinstance(value, bool):
        raise InputError(f"{name} must be a {'whole ' * whole}number, not {value!r}")
    if least is not None and not value >= least:
        raise InputError(f"{name} must be at least {least}, not {value}")


def at_least(least: float, **values: float) -> None:
    for name, value in values.items():
        check_number(name, value, whole=False, least=least)


def one_of(choices: Collection[str], **values: str) -> None:
    for name, value in values.items():
        if value not in choices:
            raise InputError(f"{name} must be one of {', '.join(choices)}, not {value}")


def digest_of(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:32]
