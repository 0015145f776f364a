"""The settings that follow the corpus: what `auto` stands for."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, cast

from hydra import compose
from omegaconf import DictConfig, OmegaConf, open_dict

from lipread.common.targets import TARGET, code_digest, resolve_target, targets_in
from lipread.configs import initialized
from lipread.corpora import Clip
from lipread.errors import InputError
from lipread.lips.mouths import choose_region
from lipread.media import Frame

_SETTINGS = ("data", "features", "model", "protocol", "seed")
_FEW_TAKES = 10
_FRAMING_CLIPS = 9


def settings_for(clips: Sequence[Clip], overrides: Sequence[str] = ()) -> dict[str, Any]:
    """What `lipread train data=folders protocol=all` chooses for these clips, outside any job."""
    with initialized():
        choices = ["data=folders", "data.root=null", "protocol=all", *overrides]
        return framed(suited(compose("train", choices), clips), clips)


def suited(config: DictConfig, clips: Sequence[Clip]) -> dict[str, Any]:
    """The settings that decide a run's result, with `auto` choices and interpolations resolved."""
    config, kind = config.copy(), clips[0].kind
    auto_features = _is_auto(config.features)
    if config.few_takes is None:
        takes = max(Counter(clip.label for clip in clips).values())
        config.few_takes = auto_features and takes <= _FEW_TAKES
    if _is_auto(config.model):
        _choose(config, "model", config.auto_model[kind], {})
    if auto_features:
        name, alone = config.auto_features[kind], len({clip.speaker for clip in clips}) == 1
        _choose(config, "features", name, config.one_speaker.get(name, {}) if alone else {})
    resolved = cast(dict[str, Any], OmegaConf.to_container(config, resolve=True))
    settings = {key: _named(resolved[key]) for key in _SETTINGS}
    # Folds of an edited model must never join the old ones.
    targets = targets_in([settings["features"], settings["model"]])
    code = {name: digest for name in targets if (digest := code_digest(resolve_target(name)))}
    return settings | ({"code": code} if code else {})


def framed(settings: Any, clips: Sequence[Clip]) -> Any:
    """With each `region: auto` replaced by one region for the whole corpus."""
    if not isinstance(settings, dict) or clips[0].kind != "pictures":
        return settings
    if settings.get("region") == "auto":
        sample = sorted(clips, key=lambda clip: clip.digest)[:_FRAMING_CLIPS]
        region = choose_region([*map(_readable_frames, sample)], settings.get("lip_model"))
        return settings | {"region": region}
    return {key: framed(value, clips) for key, value in settings.items()}


def _readable_frames(clip: Clip) -> Iterator[Frame]:
    with suppress(InputError):  # it is named later, with any others
        yield from clip.read_frames()


def _is_auto(choice: DictConfig) -> bool:
    return choice.get("name") == "auto" and TARGET not in choice


def _choose(config: DictConfig, group: str, name: str, changes: Mapping[str, Any]) -> None:
    """Put an option of the group, with its `changes`, beneath the settings that the user gave."""
    given = config[group]
    with open_dict(config):
        del given["name"], config[group]
        config.merge_with(compose(f"{group}/{name}"))
        with open_dict(config[group]):
            config[group].merge_with(changes, given)


def _named(settings: Any) -> Any:
    """A choice from outside the package needs no name but its class's."""
    if isinstance(settings, dict) and settings.get("name", "auto") == "auto":
        return settings | {"name": str(settings.get(TARGET)).rpartition(".")[2]}
    return settings
