"""The recogniser of sentences."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

import hmm
from lipread.common.settings import at_least, one_of
from lipread.common.word_alignment import aligned, errors_and_words
from lipread.features.batches import ClipBatch
from lipread.recognisers.base import Recogniser, Scores
from lipread.recognisers.sentences.alignment import align
from lipread.recognisers.sentences.examples import gathered, held_out
from lipread.recognisers.sentences.fusion import independent, weighed
from lipread.recognisers.sentences.grammars import Grammar
from lipread.recognisers.sentences.streams import Evidence, StreamClassifier
from lipread.sound.plp import FRAME_RATE
from seqbatch.ranks import Group

_SILENCE = 3  # states
_ODDS = 1.5, 2.2, 1.0, 3.3, 0.7, 5.0, 10.0  # to try, the likeliest first
_PENALTIES = 10.0, 20.0, 5.0, 40.0, 0.0


class Sentences(Recogniser):
    """A left-right model for each word, whose states one MLP scores, or one for each stream.

    The first `heard` features are the sound, and the rest the lips. `fusion` says how they meet:
    - "input": one MLP sees both, as in the paper;
    - "scores": the two MLPs' scores are added;
    - "reliability": they are weighed for each clip by how sure each MLP is.
    """

    odds: Tensor
    penalty: Tensor

    def __init__(
        self,
        width: int,
        words: list[str],
        grammar: str | list,
        heard: int,
        fusion: str,
        states: int,
        deltas: bool,
        hidden: list[int],
        context: int,
        spacing: int,
        dropout: float,
        noise: float,
        offset: float,
        weight_decay: float,
        epochs: int,
        anneal: bool,
    ) -> None:
        super().__init__(width, words)
        at_least(0, heard=heard)
        if not isinstance(hidden, list) or not all(isinstance(size, int) for size in hidden):
            raise ValueError(f"hidden must be a list of widths, such as [256,256], not {hidden}")
        one_of(("input", "scores", "reliability"), fusion=fusion)
        self.heard, self.fusion = heard or width, fusion
        self.grammar, self.lexicon = Grammar(grammar, words), hmm.Lexicon(words, states, _SILENCE)
        apart = fusion != "input" and self.heard < width
        options: dict[str, Any] = {"hidden": hidden, "context": context, "spacing": spacing}
        options |= {"dropout": dropout, "noise": noise, "offset": offset}
        options |= {"weight_decay": weight_decay, "epochs": epochs, "anneal": anneal}
        self.streams: Any = nn.ModuleList(
            StreamClassifier(self.lexicon, columns, deltas, **options)
            for columns in ([range(heard), range(heard, width)] if apart else [range(width)])
        )
        self.models = hmm.WordModels(self.lexicon, nn.Identity())  # it is given scores
        self.odds = nn.Buffer(torch.tensor(_ODDS[0]))  # of the sound against the lips
        self.penalty = nn.Buffer(torch.zeros(()))  # for each word read, in nats

    @staticmethod
    def words_in(label: str) -> list[str]:
        return label.split()

    def fit(
        self, batches: Iterable[ClipBatch], generator: torch.Generator, group: Group = None
    ) -> list[float]:
        """Returns each MLP's log-probability of the held-out frames' states."""
        examples = gathered(batches, frames_a_word=len(self.lexicon.span(0)))
        clips = examples.originals()
        transcripts = [self.words_in(label) for label in clips.labels]
        self.grammar.fit(transcripts)
        _, targets, moves = align(
            self.lexicon, clips.x[..., : self.heard], clips.lengths, transcripts
        )
        self.models.moves.assign(moves)
        apart = held_out(transcripts).to(targets.device)
        losses = [stream.fit(examples, targets, apart) for stream in self.streams]
        self._tune(examples.rows(apart[examples.clips]))
        return [-loss for loss in losses]

    def state_scores(self, batch: ClipBatch) -> Tensor:
        """The scores of the states, `(batch, frames, states)`, from 100 frames a second."""
        return self.fused([stream(batch) for stream in self.streams])

    def read(self, batch: ClipBatch) -> list[Scores]:
        clips = batch.originals().resampled(FRAME_RATE)
        scores = self.state_scores(clips)
        # A grammar may not allow silence alone, so that is scored beside it.
        silences = (scores[..., -_SILENCE:].amax(-1) * clips.mask).sum(1).tolist()
        found = zip(self.decode(scores, clips.lengths), silences, strict=True)
        bests = [max((s.log_probability, " ".join(s.words)), (silence, "")) for s, silence in found]
        frames = clips.lengths.tolist()
        return [{label: score / count} for (score, label), count in zip(bests, frames, strict=True)]

    def fused(self, streams: Sequence[Evidence]) -> Tensor:
        if len(streams) == 1:
            return streams[0].scores
        sound, lips = streams
        if self.fusion == "scores":
            return independent(sound, lips)
        return weighed(sound, lips, float(self.odds))

    def decode(self, scores: Tensor, lengths: Tensor) -> list[hmm.Sentence]:
        return self.models.decode_scores(scores, lengths, self.grammar(), float(self.penalty))

    @torch.no_grad()
    def _tune(self, held: ClipBatch) -> None:
        """Set what the MLPs cannot learn, by the word errors on sentences that they never saw."""
        streams = [stream(held) for stream in self.streams]
        said = [self.words_in(label) for label in held.labels]

        def errors_with(setting: Tensor, value: float) -> int:
            setting.fill_(value)
            found = (sentence.words for sentence in self.decode(self.fused(streams), held.lengths))
            return sum(errors_and_words(pairs)[0] for pairs in map(aligned, said, found))

        def choose(setting: Tensor, values: Sequence[float]) -> None:
            errors = {value: errors_with(setting, value) for value in values}
            fewest = min(errors.values())
            # The first that is good enough, for smaller gains are chance.
            setting.fill_(next(v for v in values if errors[v] <= fewest + fewest**0.5 / 2))

        if self.grammar().repeat:
            choose(self.penalty, _PENALTIES)
        if len(streams) > 1 and self.fusion == "reliability":
            choose(self.odds, _ODDS)
