"""An encoder and word models, trained together on the word posterior."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from diffnet import NetworkBank
from diffnet.deep import DeepClassifier, Examples, clock_bank, fit, mixup, shuffled_batches
from lipread.common.settings import at_least, check_number
from lipread.errors import InputError
from lipread.features.batches import ClipBatch
from lipread.recognisers import WordRecogniser, build_recogniser
from lipread.recognisers.base import Example
from lipread.recognisers.deep.augmentation import Augmentation
from lipread.recognisers.deep.encoder import MouthEncoder, convolutions
from lipread.recognisers.deep.hmm_head import HMMClassifier
from seqbatch.ranks import Group

_SCORING_PATHS = 32
_CLIPS_AT_ONCE = 8  # in scoring
_EPOCHS_AT_ONCE = 4  # over each batch that is read from disk
_CURVE_POINTS = 20


class _DeepWords(WordRecogniser):
    """Its score is the encoder's log posterior, plus `weight` times the `designed` model's score.

    The two are fitted apart, so that they make different mistakes. The settings are explained in
    configs/model/diffnet_deep.yaml.
    """

    shares_fit = adapts = True
    cuda_graph: ClassVar[bool]

    def __init__(
        self,
        width: int,
        words: list[str],
        designed: Mapping[str, Any],
        weight: float,
        frames: int,
        height: int,
        channels: Sequence[int],
        backbone: nn.Module | None,
        context: int,
        observed: int,
        hidden: int,
        steps: int,
        batch: int,
        rate: float,
        weight_decay: float,
        views: int,
        frozen: bool = False,
    ) -> None:
        super().__init__(width, words)
        self.frozen = frozen
        at_least(0, weight=weight, rate=rate, weight_decay=weight_decay)
        at_least(1, context=context, observed=observed, hidden=hidden, steps=steps, views=views)
        at_least(2, frames=frames, height=height, batch=batch)
        if not (isinstance(channels, list) and channels and isinstance(backbone, nn.Module | None)):
            raise ValueError("channels must be a list, and backbone null or a module's _target_")
        for count in channels:
            check_number("model.channels", count, least=1)
        if not isinstance(other := build_recogniser(designed, width, words), WordRecogniser):
            raise ValueError("designed must be a model of single words")
        self.designed, self.weight = other, weight
        self.steps, self.batch, self.rate, self.weight_decay = steps, batch, rate, weight_decay
        self.own_generator = backbone is None and other.own_generator  # others may have dropout
        self.augmentation = Augmentation(frames, height, views)
        backbone = convolutions(channels) if backbone is None else backbone
        encoder = MouthEncoder(backbone, self.augmentation.grid.shape[:2], context, observed)
        self.classifier = self.head(encoder, observed, hidden, frames)

    @abstractmethod
    def head(self, encoder: nn.Module, observed: int, hidden: int, frames: int) -> nn.Module:
        """The encoder with a model of each word behind it."""

    def fit(
        self, batches: Iterable[ClipBatch], generator: torch.Generator, group: Group = None
    ) -> list[float]:
        seed = int(torch.randint(2**62, (), generator=generator))
        on_device = torch.Generator(self.augmentation.grid.device).manual_seed(seed)

        def augment(examples: Examples) -> Examples:
            views = self.augmentation.drawn(examples.x, on_device)
            return mixup(examples._replace(x=views), len(self.words), on_device)

        size = max(2, self.batch // (group.size() if group else 1))
        try:
            losses = fit(
                self.classifier,
                self._examples(batches, size, generator),
                self.steps,
                rate=self.rate,
                layer_rate=self.rate / 2,
                weight_decay=self.weight_decay,
                augment=augment,
                generator=on_device,
                group=group,
                cuda_graph=self.cuda_graph and self.own_generator,
            )
        except ValueError as error:
            raise InputError(f"the encoder could not be trained: {error}") from None
        self.designed.fit(batches, generator, group)
        return [-float(part.mean()) for part in losses.chunk(_CURVE_POINTS)]

    def forward(self, batch: ClipBatch) -> Tensor:
        posteriors = torch.cat([*map(self._posteriors, _pictures(batch).split(_CLIPS_AT_ONCE))])
        return posteriors[batch.clips] + self.weight * self.designed(batch)

    def _posteriors(self, pictures: Tensor) -> Tensor:
        changes, clips = self.augmentation.fixed, len(pictures)
        views = self.augmentation(
            pictures.repeat_interleave(len(changes), 0), changes.repeat(clips, 1)
        )
        logits = self.classifier(views, paths=_SCORING_PATHS)
        return logits.unflatten(0, (clips, -1)).mean(1).log_softmax(1)

    def _examples(
        self, batches: Iterable[ClipBatch], size: int, generator: torch.Generator
    ) -> Iterator[Examples]:
        """Endless, with only one of the `batches` in memory at a time."""
        while True:
            for batch in batches:
                clips = Examples(_pictures(batch), batch.targets(self.words)[batch.views == 0])
                count = math.ceil(_EPOCHS_AT_ONCE * len(clips.x) / size)
                yield from islice(shuffled_batches(clips, size, generator), count)


class DeepNetworks(_DeepWords):
    """Diffusion networks that start as a clock. Eq. 15 trains them, and the encoder."""

    cuda_graph = True
    classifier: DeepClassifier

    def head(self, encoder: nn.Module, observed: int, hidden: int, frames: int) -> nn.Module:
        bank = clock_bank(
            len(self.words), observed, hidden, duration=frames - 1, paths=8, frozen=self.frozen
        )
        return DeepClassifier(encoder, bank)

    @property
    def bank(self) -> NetworkBank:
        return self.classifier.bank

    def figures(self, clip: Example, others: Iterable[Example]) -> Iterator[tuple[str, Any]]:
        from lipread.recognisers.network_figures import network_figures  # Matplotlib loads slowly

        return network_figures(self, clip, others)

    def observed(self, batch: ClipBatch) -> tuple[Tensor, None]:
        """What the observed nodes are held to, for the first view of each clip."""
        view = self.augmentation(_pictures(batch), self.augmentation.fixed[0])
        return self.classifier.encode(view).x, None


class DeepHMMs(_DeepWords):
    """The same encoder and training, with `hidden` states for each word."""

    cuda_graph = False  # its likelihood waits for the device, to check the emissions

    def head(self, encoder: nn.Module, observed: int, hidden: int, frames: int) -> nn.Module:
        return HMMClassifier(encoder, len(self.words), observed, hidden)


def _pictures(batch: ClipBatch) -> Tensor:
    if batch.pictures is None:
        raise InputError("a deep model reads pictures of a mouth, and so needs features=mouths")
    return batch.pictures
