"""Figures as a person reads them in a terminal."""

from collections import Counter

from rich.columns import Columns
from rich.console import Console
from rich.text import Text

from lipread.corpora.checks import listed
from lipread.reports.metrics import Metrics, connected

_ALIKE, _MOST_PAIRS = 0.05, 5  # two words are alike if this share of their clips is mixed up


def summary(metrics: Metrics) -> list[str]:
    """The accuracy, and whatever a reader must know to judge it."""
    clips = metrics["clips"]
    if not clips:
        return ["No accuracy: nothing was left out to test on."]
    low, high = metrics["interval"]
    known = metrics["clips_of_trained_speakers"]
    who = {0: "new speakers", clips: "known speakers"}.get(known, "new and known speakers")
    right = f"{metrics['right']} of {clips} clips of {who}"
    lines = [f"Accuracy {metrics['accuracy']:.1%} (95% interval {low:.1%} to {high:.1%}): {right}."]
    if connected(metrics):
        low, high = metrics["word_error_interval"]
        lines = [
            f"Word error {metrics['word_error_rate']:.1%} (95% interval {low:.1%} to {high:.1%}) "
            f"in {metrics['words']} words: {metrics['substitutions']} substituted, "
            f"{metrics['insertions']} inserted, {metrics['deletions']} deleted.",
            f"Read without an error: {right}.",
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
