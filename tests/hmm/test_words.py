"""Connected words, on synthetic sentences and against listing every sentence."""

import copy
import itertools
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.sentences import WORDS, synthetic_sentences
from torch import nn
from torch.testing import assert_close

from hmm import GaussianMixture, Hybrid, Lexicon, WordModels, slot_grammar, word_loop

LEXICON = Lexicon(WORDS, states=3, silence=1)


@pytest.fixture(scope="module")
def gaussians():
    x, lengths, transcripts, _ = synthetic_sentences(60)
    return WordModels(LEXICON, GaussianMixture(LEXICON.states, 5)).fit(x, transcripts, lengths)


def share_right(found, expected):
    return sum(a == b for a, b in zip(found, expected, strict=True)) / len(expected)


def walks(model, units, scores):
    """The log-weight of every way to say these words and silences (−1) in just these frames."""
    spans, moves = [model.lexicon.span(unit) for unit in units], model.moves().tolist()

    def onward(unit, state, t):
        for step, move in enumerate(moves[state]):
            weight, there = scores[t][state] + move, state + step
            leaves, last_unit = there == spans[unit].stop, unit + 1 == len(spans)
            if t + 1 == len(scores):
                yield from [weight] * (leaves and last_unit)
            elif there < spans[unit].stop:
                yield from (weight + rest for rest in onward(unit, there, t + 1))
            elif leaves and not last_unit:
                yield from (
                    weight + rest for rest in onward(unit + 1, spans[unit + 1].start, t + 1)
                )

    return list(onward(0, spans[0].start, 0)) if spans else []


def every_walk(model, words, scores):
    """`walks`, with and without each silence."""
    found = [-math.inf]
    for pauses in itertools.product(
        [[], [-1]][: 1 + bool(model.lexicon.silence)], repeat=len(words) + 1
    ):
        units = [*pauses[0]]
        for word, pause in zip(words, pauses[1:], strict=True):
            units += [model.lexicon.index(word), *pause]
        found += walks(model, units, scores.tolist())
    return torch.tensor(found, dtype=torch.float64)


@given(
    st.integers(0, 2), st.integers(1, 2), st.integers(1, 7), st.floats(-2, 2), st.integers(0, 99)
)
def test_networks_hold_exactly_the_legal_paths(silence, jump, frames, penalty, seed):
    torch.manual_seed(seed)
    model = WordModels(Lexicon(["a", "b"], {"a": jump + 1, "b": 3}, silence, jump), nn.Identity())
    nn.init.normal_(model.double().moves.logits)
    scores = 3 * torch.randn(1, frames, model.states, dtype=torch.float64)
    sentences = [words for count in range(4) for words in itertools.product("ab", repeat=count)]
    weights = {words: every_walk(model, words, scores[0]) for words in sentences}

    totals = torch.stack([weights[words].logsumexp(0) for words in sentences[1:]])
    assert_close(model(scores.expand(len(totals), -1, -1), sentences[1:]), totals)
    assert_close(model.word_scores(scores)[0], totals[:2])
    for grammar, allowed in [
        (word_loop("a b"), sentences),
        (slot_grammar(["a b", "a"]), [("a", "a"), ("b", "a")]),
    ]:
        best = {words: weights[words].max().item() - penalty * len(words) for words in allowed}
        (found,) = model.decode(scores, grammar=grammar, insertion_penalty=penalty)
        assert found.log_probability == pytest.approx(max(best.values()))
        assert tuple(found.words) == (
            max(best, key=best.get) if max(best.values()) > -math.inf else ()
        )


def test_words_and_their_times_are_learned_from_transcripts_alone(gaussians, device):
    x, lengths, transcripts, spans = synthetic_sentences(40, seed=1)
    model, x = copy.deepcopy(gaussians).to(device), x.to(device)
    decoded, aligned = model.decode(x, lengths), model.align(x, transcripts, lengths)
    assert [sentence.words for sentence in decoded] == transcripts
    assert [sentence.spans for sentence in decoded] == [sentence.spans for sentence in aligned]
    assert share_right([sentence.spans for sentence in aligned], spans) > 0.9
    start, stop = aligned[0].spans[0]
    assert set(aligned[0].states[start:stop].tolist()) == set(
        LEXICON.span(WORDS.index(transcripts[0][0]))
    )
    assert [int((sentence.states >= 0).sum()) for sentence in aligned] == lengths.tolist()


@pytest.mark.parametrize(("covariance", "components"), [("diagonal", 2), ("full", 1), ("tied", 2)])
def test_em_on_transcripts_never_lowers_the_likelihood(covariance, components, device):
    x, lengths, transcripts, _ = synthetic_sentences(20, noise=1.0)
    lexicon, x = Lexicon(WORDS, states=4, silence=2, jump=2), x.to(device, torch.float64)
    mixture = GaussianMixture(lexicon.states, 5, components, covariance, prior=0.0)
    model = (
        WordModels(lexicon, mixture, prior=0.0)
        .to(device)
        .fit(x, transcripts, lengths, tolerance=0.0)
    )
    assert (model.history.diff() > -1e-10).all()
    assert_close(model.history[-1], model(x, transcripts, lengths).sum().detach() / lengths.sum())


def test_moves_are_estimated_from_their_expected_counts(gaussians):
    """The gradient by the logits is the counts, less what the present probabilities expect."""
    x, lengths, transcripts, _ = synthetic_sentences(9, seed=2)
    model = copy.deepcopy(gaussians)
    model.moves.prior, visits = 0.0, torch.zeros(model.states, requires_grad=True)
    scorer = WordModels(LEXICON, nn.Identity())
    scorer.moves = model.moves
    score = scorer(model.scores(x, lengths) + visits, transcripts, lengths).sum()
    slope, frames = torch.autograd.grad(score, [model.moves.logits, visits])
    expected = model.moves().exp() + slope / frames[:, None]
    model.fit(x, transcripts, lengths, iterations=1, warm_start=True)
    assert_close(model.moves().exp(), expected, rtol=1e-4, atol=1e-4)


def test_a_penalty_trades_insertions_for_deletions(gaussians):
    x, lengths, _, _ = synthetic_sentences(10, seed=3, noise=1.0)
    counts = [
        sum(
            len(sentence.words) for sentence in gaussians.decode(x, lengths, insertion_penalty=cost)
        )
        for cost in (-500.0, 0.0, 2000.0, 1e5)
    ]
    assert counts[0] > counts[1] > counts[2] >= counts[3] == 0


def test_sequences_that_are_too_short_or_absent_have_defined_results(gaussians):
    x = torch.zeros(2, 2, 5)
    short, empty = gaussians.decode(x, torch.tensor([2, 0]), slot_grammar([WORDS]))
    assert (short.words, short.log_probability, empty.words) == ([], -math.inf, [])
    assert gaussians.decode(x[:0]) == gaussians.align(x[:0], []) == []
    assert [sentence.words for sentence in gaussians.decode(x[:, :0])] == [[], []]


@pytest.mark.parametrize("aligned", [False, True])
def test_a_hybrid_learns_by_realignment(gaussians, aligned, device):
    x, lengths, transcripts, _ = synthetic_sentences(60)
    alignment = (
        torch.stack([s.states for s in gaussians.align(x, transcripts, lengths)])
        if aligned
        else None
    )
    model = WordModels(LEXICON, Hybrid(LEXICON.states, 5, hidden=[32], context=1, batch_size=64))
    model.to(device).fit(1e4 + x.to(device), transcripts, lengths, alignment=alignment)
    x, lengths, transcripts, _ = synthetic_sentences(40, seed=1)
    decoded = model.decode(1e4 + x.to(device), lengths)
    assert share_right([sentence.words for sentence in decoded], transcripts) > 0.9
    assert_close(model.moves().exp().cpu(), gaussians.moves().exp(), rtol=0, atol=0.1)


def test_a_hybrid_divides_posteriors_by_priors():
    """Its scores are then the log-likelihood ratio, however rare a state is."""
    targets = (torch.rand(40, 500) < 0.1).long()
    x, hybrid = (
        torch.randn(40, 500, 1) + targets[..., None],
        Hybrid(2, 1, hidden=[], context=0, learning_rate=0.05),
    )
    hybrid.fit(x, targets, torch.arange(40) < 8)
    probes = torch.tensor([[[-0.5], [0.5], [1.5]]])
    assert_close(hybrid(probes).diff()[..., 0], probes[..., 0] - 0.5, rtol=0, atol=0.2)


def test_held_out_sequences_stop_training_and_are_never_trained_on():
    x, targets, held_out = torch.randn(8, 40, 6), torch.randint(4, (8, 40)), torch.arange(8) < 4
    hybrid, steps = Hybrid(4, 6, context=0, epochs=1000), []
    hybrid.network.register_forward_pre_hook(
        lambda net, inputs: steps.append(inputs[0]) if net.training else None
    )
    x[held_out, :, 0] += 20
    loss = hybrid.fit(x, targets, held_out)
    assert 0 < len(steps) < 100  # the targets are noise, so there is only overfitting to be had
    assert torch.cat(steps).abs().max() < 6
    log_posteriors = hybrid(x[held_out]) + hybrid.log_prior
    assert loss == pytest.approx(
        -log_posteriors.gather(-1, targets[held_out][..., None]).mean().item()
    )


def test_an_annealed_fit_makes_every_pass_and_its_steps_die_away():
    x, targets = torch.randn(8, 40, 6), torch.randint(4, (8, 40))
    hybrid, biases = Hybrid(4, 6, hidden=[], context=0, epochs=50, anneal=True), []
    hybrid.network.register_forward_pre_hook(
        lambda net, _: biases.append(net[0].bias.detach().clone()) if net.training else None
    )
    hybrid.fit(x, targets, torch.arange(8) < 4)
    steps = torch.stack(biases).diff(dim=0).norm(dim=1)
    assert len(biases) == 50
    assert not hybrid.training
    assert max(steps[0], steps[-1]) < steps.max() / 4


def test_an_offset_is_alike_across_a_window_and_is_added_in_training_only():
    hybrid, seen = Hybrid(4, 1, context=1, offset=0.5, epochs=1), {}
    hybrid.network.register_forward_pre_hook(lambda net, x: seen.update({net.training: x[0]}))
    hybrid.fit(torch.zeros(2, 200, 1), torch.randint(4, (2, 200)), torch.arange(2) < 1)
    assert seen[True].std().item() == pytest.approx(0.5, abs=0.1)
    assert not seen[True].diff().any()
    assert not seen[False].any()


X, SAID = torch.randn(2, 20, 5), ["north east", "south west"]


def hybrid():
    return WordModels(LEXICON, Hybrid(LEXICON.states, 5))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.fit(X, ["north east", "south"]), "no transcript has the word 'west'"),
        (lambda m: m.fit(X, ["north east", "south up"]), "'up' is not in the lexicon"),
        (lambda m: m.fit(X, SAID[:1]), "one transcript a sequence"),
        (lambda m: m.fit(X, SAID, torch.tensor([20, 5])), "sequence 1 has no legal path"),
        (lambda m: m.fit(X, SAID, torch.tensor([20, 0])), "sequence 1 has no frames"),
        (lambda m: m.decode(X, grammar=word_loop(["up"])), "'up' is not in the lexicon"),
        (lambda m: m.decode_scores(X), r"scores must be \(batch, frames, 13\)"),
        (lambda m: hybrid().fit(X, SAID, held_out=torch.ones(2).bool()), "sequences to train on"),
        (lambda m: hybrid().fit(X, SAID, alignment=torch.zeros(2, 20).long()), "follows its align"),
        (lambda m: slot_grammar([["north"], []]), "at least one word in each"),
        (lambda m: Lexicon(["a", "a"]), "different words"),
        (lambda m: Lexicon(["a", "b"], {"a": 3}), "'b' needs at least 2 states"),
    ],
)
def test_bad_input_is_refused_and_leaves_the_model_as_it_was(gaussians, call, message):
    model = copy.deepcopy(gaussians)
    with pytest.raises(ValueError, match=message):
        call(model)
    assert_close(model.state_dict(), gaussians.state_dict(), rtol=0, atol=0)


def test_a_state_loads_only_under_its_own_lexicon(gaussians):
    def load(words, states=3):
        model = WordModels(Lexicon(words, states, silence=1), GaussianMixture(LEXICON.states, 5))
        model.load_state_dict(gaussians.state_dict())

    load(WORDS)
    for other in [WORDS[::-1]], [WORDS, dict(zip(WORDS, [2, 4, 3, 3], strict=True))]:
        with pytest.raises(RuntimeError, match="lexicon"):
            load(*other)
