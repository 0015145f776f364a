"""Figures as a person reads them in a terminal."""

from collections import Counter
from typing import NamedTuple

from rich.columns import Columns
from rich.console import Console
from rich.text import Text

from lipread.corpora.checks import listed
from lipread.reports.metrics import Metrics, connected

_ALIKE, _MOST_PAIRS = 0.05, 5  # two words are alike if this share of their clips is mixed up


class Share(NamedTuple):
    name: str
    value: float
    interval: list[float]
    detail: str


def shares(metrics: Metrics) -> list[Share]:
    """The main figures. The headline is first: for a model made for use, what its user gets."""
    clips, known = metrics["clips"], metrics["clips_of_trained_speakers"]
    who = {0: "new speakers", clips: "known speakers"}.get(known, "new and known speakers")
    tested = f"{metrics['right']} of {clips} clips of {who}"
    if connected(metrics):
        detail = (
            "{substitutions} substituted, {insertions} inserted and {deletions} deleted, "
            "in {words} words"
        ).format(**metrics)
        rate, ends = metrics["word_error_rate"], metrics["word_error_interval"]
        return [Share("word error", rate, ends, f"{detail}. Read without an error: {tested}")]
    best = Share("accuracy", metrics["accuracy"], metrics["interval"], tested)
    if metrics.get("answer_accuracy") is None:  # format 1 recorded no answers
        return [best]
    detail = "predict gets {answered_right} of {clips} right, and rejects {rejected}"
    rate, ends = metrics["answer_accuracy"], metrics["answer_interval"]
    answers = Share("answer accuracy", rate, ends, detail.format(**metrics))
    best = best._replace(detail=f"the best word is right in {tested}")
    return [answers, best] if metrics["protocol"] == "all" else [best, answers]


def summary(metrics: Metrics) -> list[str]:
    """The main figures, and whatever a reader must know to judge them."""
    if not metrics["clips"]:
        return ["No accuracy: nothing was left out to test on."]
    lines = [
        f"{name.capitalize()} {value:.1%} (95% interval {low:.1%} to {high:.1%}): {detail}."
        for name, value, (low, high), detail in shares(metrics)
    ]
    if noise := metrics["noise"]:
        source = noise["source"] + " (synthetic)" * noise["synthetic"]
        lines.append(f"Noise was added to the sound: {source}, at {noise['snr']:g} dB.")
    if metrics["adapted"]:
        lines.append("The model was adapted to each speaker's test clips, without their labels.")
    if metrics["synthetic"]:
        lines.append(
            "The corpus is synthetic: this shows that the code runs, not how well it reads."
        )
    if seen := metrics["clips_trained_on"]:
        lines.append(f"The model was trained on {seen} of these clips, so this figure flatters it.")
    if words := metrics["untrained_words"]:
        lines.append(f"Scored as errors, for the model had no example: {listed(words)}.")
    return lines


def look_alikes(metrics: Metrics) -> list[str]:
    """A line that names the pairs of words most often taken for each other, if there are any."""
    mixed: Counter[tuple[str, ...]] = Counter()
    for confusion in metrics["confusions"]:
        mixed[tuple(sorted([confusion["said"], confusion["read"]]))] += confusion["clips"]
    pairs = []
    for pair, count in mixed.most_common():
        said = sum(metrics["by_word"].get(word, {}).get("clips", 0) for word in pair)
        if count >= _ALIKE * said:
            pairs.append(f"{' and '.join(pair)} (mixed up in {count} of {said})")
    return (
        [f"Words that are hard to tell apart: {'; '.join(pairs[:_MOST_PAIRS])}."] if pairs else []
    )


def print_report(metrics: Metrics) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    console.print("\n".join(summary(metrics)), soft_wrap=True)
    speakers = "Whole sentences, by speaker" if connected(metrics) else "By speaker"
    for title, tallies in (speakers, metrics["by_speaker"]), ("By word", metrics["by_word"]):
        width = max(map(len, tallies), default=0)
        cells = [
            Text(f"{name:{width}} {tally['accuracy']:4.0%} of {tally['clips']}")
            for name, tally in tallies.items()
        ]
        if cells:
            console.print(f"\n{title}", style="bold")
            console.print(Columns(cells, padding=(0, 4), equal=True))
    if confusions := metrics["confusions"][:8]:
        console.print("\nConfused most", style="bold")
        for confusion in confusions:
            console.print("{said} read as {read}: {clips}".format(**confusion))


def comparison_lines(comparison: Metrics) -> list[str]:
    low, high = (100 * end for end in comparison["interval"])
    lines = [
        f"The second run's gain over the first: {100 * comparison['difference']:+.1f} points "
        f"(95% interval {low:+.1f} to {high:+.1f}).",
        f"The first reads {comparison['only_first_right']} clips better, and the second "
        f"{comparison['only_second_right']}: p = {comparison['p_value']:.2g} by McNemar's test.",
    ]
    if (p := comparison["p_value_by_speaker"]) is not None:
        lines.append(f"With the speaker as the unit: p = {p:.2g} by a sign-flip test.")
    return lines
