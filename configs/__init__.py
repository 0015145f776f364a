"""Hydra's configuration groups, installed as `lipread.configs`, and the resolvers that they use."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import RLock
from typing import Any, cast

from hydra import compose, initialize_config_module
from hydra.core.config_store import ConfigStore
from omegaconf import OmegaConf

OmegaConf.register_new_resolver("if", lambda test, yes, no: yes if test else no, replace=True)
OmegaConf.register_new_resolver(
    "path", lambda text: str(Path(str(text)).expanduser()), replace=True
)

# `auto` takes any setting, for what it stands for is known only once the corpus has been read.
for _group in "features", "model":
    _auto = OmegaConf.create({"name": "auto"}, flags={"struct": False})
    ConfigStore.instance().store("auto", _auto, _group)

_one_at_a_time = RLock()  # Hydra's state is global


@contextmanager
def initialized() -> Iterator[None]:
    """For `hydra.compose` where no job is running."""
    with _one_at_a_time, initialize_config_module(__name__, version_base="1.3"):
        yield


def option(group: str, name: str) -> dict[str, Any]:
    """The settings that `group=name` stands for.

    >>> option("protocol", "all")
    {'name': 'all', 'folds': 5, 'across': 'auto'}
    """
    with initialized():
        config = compose("train", [f"{group}={name}"])
    return cast(dict[str, Any], OmegaConf.to_container(config[group], resolve=True))
