"""Connected words: a left-right model for each word and for silence, under one emission."""

import json
import zlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from jaxtyping import Bool, Float, Integer
from torch import Tensor, nn

from hmm import inference
from hmm.base import MarkovModel
from hmm.categorical import Categorical
from hmm.kernels.chains import last_frames
from hmm.observations import Observations, as_observations
from hmm.training import fitting
from hmm.training.initialisation import flat
from hmm.words.lexicon import SILENCE, Grammar, Lexicon, word_loop, words_of
from hmm.words.networks import Networks, compile_networks
from seqbatch.checks import check_tensor

Frames = Float[Tensor, "batch frames features"]
Lengths = Integer[Tensor, " batch"]
Transcripts = Sequence[Sequence[str]]  # each a list of words, or a string with spaces between them


class Sentence(NamedTuple):
    """The best path through one sequence. If there is none, it has no words and scores −inf."""

    words: list[str]
    spans: list[tuple[int, int]]  # each word's first frame, and the frame after its last
    log_probability: float  # of the path, with any insertion penalty
    states: Tensor  # (frames,): the emission state of each frame; −1 in the padding


class WordModels(MarkovModel):
    """Learns words from transcripts with no time marks, and finds them in new sequences.

    `moves()[s, k]` is the log-probability of moving on by k states from state s.

    Args:
        emission: any module from frames to `lexicon.states` log-likelihoods.
        prior: the imagined steps that training adds to each state's moves.

    >>> from hmm import GaussianMixture
    >>> lexicon = Lexicon(["up", "down"], states=3, silence=0)
    >>> up = torch.linspace(1, 2, 9)[:, None]
    >>> x = torch.stack([torch.cat([up, -up]), torch.cat([-up, up])])
    >>> model = WordModels(lexicon, GaussianMixture(lexicon.states, 1))
    >>> model.fit(x, ["up down", "down up"]).decode(torch.cat([up, up, -up])[None])[0][:2]
    (['up', 'up', 'down'], [(0, 9), (9, 18), (18, 27)])
    """

    def __init__(self, lexicon: Lexicon, emission: nn.Module, *, prior: float = 1.0) -> None:
        super().__init__(emission, lexicon.states, batch_shape=())
        self.lexicon = lexicon
        self.moves = Categorical(lexicon.moves(), prior)

    def get_extra_state(self) -> Tensor:
        """A digest of whose each state is. It is a tensor, so that safetensors can hold it."""
        layout = [(word, self.lexicon.span(n).stop) for n, word in enumerate(self.lexicon.words)]
        return torch.tensor(zlib.crc32(json.dumps(layout).encode()))

    def set_extra_state(self, state: Tensor) -> None:
        if int(state) != int(self.get_extra_state()):
            raise RuntimeError("the state is of a lexicon with other words, order or states")

    def fit(
        self,
        x: Frames,
        transcripts: Transcripts,
        lengths: Lengths | None = None,
        *,
        iterations: int = 10,
        tolerance: float = 1e-3,
        warm_start: bool = False,
        held_out: Bool[Tensor, " batch"] | None = None,
        alignment: Integer[Tensor, "batch frames"] | None = None,
    ) -> "WordModels":
        """As `HMM.fit`, with each sequence tied to the words of its transcript.

        `alignment` gives a `Hybrid` its first targets, such as the `states` that another model of
        the same lexicon found in another stream. By default they come from Gaussians.
        """
        whole = as_observations(x, lengths).detached()
        grammars = _grammars(transcripts, whole)
        said = {self.lexicon.index(word) for grammar in grammars for (word,) in grammar.slots}
        unsaid = [word for index, word in enumerate(self.lexicon.words) if index not in said]
        if unsaid and not warm_start:
            raise ValueError(f"no transcript has the word {' or '.join(map(repr, unsaid))}")
        if (whole.lengths == 0).any():
            raise ValueError(f"sequence {int(whole.lengths.argmin())} has no frames")
        nodes = self._compile([max(grammars, key=lambda g: len(g.slots))]).states.shape[1]
        batches = [
            batch._replace(networks=self._compile([grammars[row] for row in batch.rows.tolist()]))
            for batch in fitting.buckets(whole, nodes, self.emission)
        ]
        fitting.fit(self, whole, batches, iterations, tolerance, warm_start, held_out, alignment)
        return self

    def log_likelihood(
        self, x: Frames, transcripts: Transcripts, lengths: Lengths | None = None
    ) -> Float[Tensor, " batch"]:
        """log p(sequence | transcript), differentiable. Calling the model does this."""
        batch = self._transcribed(x, transcripts, lengths)
        return self._infer(inference.log_likelihood, batch, self._node_scores(batch))[:, 0]

    forward = log_likelihood

    def word_scores(
        self, x: Frames, lengths: Lengths | None = None, scale: float = 1.0
    ) -> Float[Tensor, "batch words"]:
        """log p(sequence | it is this one word), for each word of the lexicon; differentiable.

        `scale` weighs the frames' scores against the moves.
        """
        networks = self._compile([Grammar(((word,),)) for word in self.lexicon.words])
        initial, transition, final = networks.chain(self.moves())
        scores = (scale * self.scores(x, lengths))[..., networks.states].movedim(-2, 0)
        return inference.log_likelihood(initial, transition, scores, lengths, final).mT

    @torch.no_grad()
    def align(
        self, x: Frames, transcripts: Transcripts, lengths: Lengths | None = None
    ) -> list[Sentence]:
        """Forced alignment: when each word of each transcript was said."""
        batch = self._transcribed(x, transcripts, lengths)
        assert batch.networks is not None
        best = self._infer(inference.viterbi, batch, self._node_scores(batch))
        return self._sentences(batch.networks, best)

    @torch.no_grad()
    def decode(
        self,
        x: Frames,
        lengths: Lengths | None = None,
        grammar: Grammar | None = None,
        insertion_penalty: float = 0.0,
    ) -> list[Sentence]:
        """The best sentence that `grammar` allows: by default, any words in any order.

        Each word costs `insertion_penalty` nats. The search is exact; nothing is pruned.
        """
        return self.decode_scores(self.scores(x, lengths), lengths, grammar, insertion_penalty)

    @torch.no_grad()
    def decode_scores(
        self,
        scores: Float[Tensor, "batch frames states"],
        lengths: Lengths | None = None,
        grammar: Grammar | None = None,
        insertion_penalty: float = 0.0,
    ) -> list[Sentence]:
        """`decode` from given `scores`, such as a weighted sum of those of two streams."""
        check_tensor(scores, "scores")
        if scores.ndim != 3 or scores.shape[-1] != self.states:
            raise ValueError(
                f"scores must be (batch, frames, {self.states}), not {tuple(scores.shape)}"
            )
        networks = self._compile([grammar or word_loop(self.lexicon.words)])
        initial, transition, final = networks.chain(self.moves(), insertion_penalty)
        scores = scores.gather(-1, networks.states.expand(*scores.shape[:2], -1))
        return self._sentences(
            networks, inference.viterbi(initial, transition, scores, lengths, final)
        )

    def _sentences(self, networks: Networks, best: inference.BestPath) -> list[Sentence]:
        """Read the words off paths `(networks, batch, frames)`."""
        paths, inside = best.states.flatten(0, 1), best.states.flatten(0, 1) >= 0

        def along(values: Tensor) -> Tensor:
            return values.gather(1, best.states.flatten(1).clamp(min=0)).view(paths.shape)

        arrives = paths.diff(prepend=paths.new_full((len(paths), 1), -1)) != 0
        opens, words = (along(networks.opens) & arrives & inside).cpu(), along(networks.words).cpu()
        states, lengths = torch.where(inside, along(networks.states), -1), inside.sum(1).tolist()
        sentences = []
        for row, score in enumerate(best.log_probability.flatten().tolist()):
            starts = opens[row].nonzero()[:, 0].tolist()
            parts = zip(
                words[row, starts].tolist(), starts, [*starts[1:], lengths[row]], strict=False
            )
            said = [part for part in parts if part[0] != SILENCE]
            names = [self.lexicon.words[word] for word, _, _ in said]
            sentences.append(Sentence(names, [part[1:] for part in said], score, states[row]))
        return sentences

    def _compile(self, grammars: list[Grammar]) -> Networks:
        return compile_networks(self.lexicon, grammars, self.moves.logits.device)

    def _transcribed(
        self, x: Tensor, transcripts: Transcripts, lengths: Tensor | None
    ) -> Observations:
        batch = as_observations(x, lengths)
        return batch._replace(networks=self._compile(_grammars(transcripts, batch)))

    def _chains(
        self, batch: Observations, scores: Tensor, logs: list[Tensor]
    ) -> tuple[Tensor, ...]:
        """Each sequence has a chain of its own, so it is a model with a batch of one."""
        assert batch.networks is not None
        initial, transition, final = batch.networks.chain(logs[0])
        return initial, transition, scores[:, None], batch.lengths[:, None], final

    def _count(self, batch: Observations, smoothed: inference.Smoothed) -> list[Tensor]:
        assert batch.networks is not None
        last = last_frames(smoothed.posteriors[:, 0], batch.lengths)
        return [batch.networks.count_moves(smoothed.transition_counts, last, self.moves.logits)]

    def _initial_posteriors(
        self, sample: Callable[[], list[Observations]]
    ) -> Callable[[Observations], Tensor]:
        return flat


def _grammars(transcripts: Transcripts, batch: Observations) -> list[Grammar]:
    if isinstance(transcripts, str) or batch.lengths.shape != (len(transcripts),):
        raise ValueError(f"x is {tuple(batch.x.shape)}: give a list with one transcript a sequence")
    return [Grammar(tuple((word,) for word in words_of(text))) for text in transcripts]
