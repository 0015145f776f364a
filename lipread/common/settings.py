"""From settings to the objects that they describe."""

import hashlib
import inspect
import json
from collections.abc import Callable, Collection, Mapping
from functools import partial
from pkgutil import resolve_name
from typing import Any

from lipread.common.targets import TARGET, resolve_target
from lipread.errors import InputError


def build(group: str, classes: Mapping[str, str], settings: Mapping[str, Any], *first: Any) -> Any:
    """Call what `settings` choose, with `first` and then the other settings.

    As in Hydra, a setting with a `_target_` of its own is built first, and may have `_args_` and
    `_partial_`. Hydra's `instantiate` is not used, for settings also come from model files.
    """
    factory = chosen(group, classes, settings)
    choice = f"{group}={settings.get('name') or settings[TARGET]}"
    options = {key: value for key, value in settings.items() if key not in ("name", TARGET)}
    parameters = inspect.signature(factory).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    for key, value in options.items():
        if key not in parameters and not takes_any:
            raise InputError(f"{choice} has no setting {key}")
        if key in parameters and (wanted := parameters[key].annotation) in (int, float):
            check_number(f"{group}.{key}", value, whole=wanted is int)
    try:
        inspect.signature(factory).bind(*first, **options)
    except TypeError as error:
        raise InputError(f"{choice}: {error}") from None
    try:
        return factory(*first, **_instantiated(options))
    except ValueError as error:
        raise InputError(f"{choice}: {error}") from None


def chosen(group: str, classes: Mapping[str, str], settings: Mapping[str, Any]) -> Any:
    """What the settings' `_target_` names, or else the one of `classes` that their `name` picks."""
    if TARGET in settings:
        return resolve_target(settings[TARGET])
    if (name := str(settings.get("name"))) not in classes:
        raise InputError(f"{group}={name} is not one of {', '.join(classes)}, and has no {TARGET}")
    return resolve_name(classes[name])


def _instantiated(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_instantiated, value)]
    if not isinstance(value, Mapping):
        return value
    options = {key: _instantiated(item) for key, item in value.items()}
    if TARGET not in options:
        return options
    factory: Callable[..., Any] = resolve_target(options.pop(TARGET))
    arguments, later = options.pop("_args_", ()), options.pop("_partial_", False)
    return partial(factory, *arguments, **options) if later else factory(*arguments, **options)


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


def flattened(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """With dotted keys, as they are typed.

    >>> flattened({"seed": 0, "model": {"states": 3}})
    {'seed': 0, 'model.states': 3}
    """
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        nested = isinstance(value, Mapping)
        flat |= flattened(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat


def digest_of(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:32]
