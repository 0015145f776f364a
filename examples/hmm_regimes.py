"""Learn the regimes of a synthetic signal, and find synthetic words in another."""

import torch

from hmm import HMM, GaussianMixture, Lexicon, Topology, WordModels
from seqbatch import pad


def regimes() -> None:
    """Draw from a known model, and learn it back from the frames alone."""
    means = torch.tensor([[[0.0, 0.0]], [[3.0, 0.0]], [[0.0, 3.0]]])
    sticky = Topology(torch.ones(3), torch.ones(3, 3) + 30 * torch.eye(3))
    truth = HMM(GaussianMixture.from_parameters(means, torch.ones(3, 1, 2)), sticky)
    x, _ = truth.sample(batch=20, frames=500)

    model = HMM(GaussianMixture(states=3, features=2)).fit(x)
    print(f"{len(model.history)} iterations of Baum-Welch")
    print("means:", model.emission.means.squeeze(1).detach().round(decimals=1).tolist())
    print("chances of staying:", model.transition().diagonal().exp().detach())
    unseen, _ = truth.sample(batch=20, frames=500)
    for name, scorer in (("learned", model), ("true", truth)):
        print(f"log-likelihood of a new frame, {name} model: {scorer(unseen).mean() / 500:.3f}")


def say(words: list[str]) -> torch.Tensor:
    """A pitch that rises or falls for each word, at an uneven pace, between two silences."""
    ends = {"up": (1, 2), "down": (-1, -2)}
    glides = [torch.linspace(*ends[word], int(torch.randint(8, 16, ()))) for word in words]
    clean = torch.cat([torch.zeros(5), *glides, torch.zeros(5)])[:, None]
    return clean + 0.1 * torch.randn_like(clean)


def connected_words() -> None:
    transcripts = [[["up", "down"][k] for k in torch.randint(2, (3,))] for _ in range(50)]
    x, lengths = pad([say(words) for words in transcripts])
    lexicon = Lexicon(["up", "down"], states=4, silence=1)
    model = WordModels(lexicon, GaussianMixture(lexicon.states, 1)).fit(x, transcripts, lengths)

    (sentence,) = model.decode(say(["down", "up", "up", "down", "down"])[None])
    for word, (start, stop) in zip(sentence.words, sentence.spans, strict=True):
        print(f"{word}: frames {start} to {stop - 1}")


if __name__ == "__main__":
    torch.manual_seed(0)
    regimes()
    connected_words()
