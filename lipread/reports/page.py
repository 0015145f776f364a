"""A run's report as one HTML page, which needs no other file and runs no script."""

import base64
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cache as memoised
from html import escape
from pathlib import Path

import torch
import yaml

from lipread.common.word_alignment import errors_and_words
from lipread.corpora import Clip
from lipread.errors import InputError
from lipread.experiment.predictions import Prediction
from lipread.experiment.runs import Run
from lipread.features import FeatureCache, build_features
from lipread.prediction.model_file import read_model
from lipread.recognisers.base import Example
from lipread.reports.confusion import confusion_png
from lipread.reports.metrics import Metrics, connected
from lipread.reports.pictures import curves_png, png_of, strip_png
from lipread.reports.text import look_alikes, summary

_MISTAKES, _EXAMPLES, _OTHERS = 12, 3, 30
_HEAD = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2430; background: white;
       max-width: 60rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h2 { border-bottom: 1px solid #d5dae1; margin-top: 2.5rem }
h1 + p { font-size: 1.2rem; font-weight: 600 }
img { display: block; max-width: 100% }
figure { margin: 0 0 1.2rem }
small { color: #566070 }
pre { white-space: pre-wrap }
ul { columns: 16rem; column-gap: 2rem; padding: 0 }
li { display: grid; grid-template-columns: 1fr 4rem 6.5rem; gap: 0.5rem; align-items: center;
     break-inside: avoid }
li meter { width: 100% }
li small { text-align: right }
</style>"""


def report_page(
    run: Run, predictions: Sequence[Prediction], metrics: Metrics, cache: Path
) -> bytes:
    title = escape(run.folder.resolve().name)
    parts = [_HEAD, f"<title>{title}</title>", f"<h1>{title}</h1>"]
    parts += [f"<p>{escape(line)}</p>" for line in summary(metrics) + look_alikes(metrics)]
    if predictions:
        speakers = "Whole sentences, by speaker" if connected(metrics) else "By speaker"
        parts += [f"<h2>{speakers}</h2>", *_bars(metrics["by_speaker"])]
        parts += ["<h2>By word</h2>", *_bars(metrics["by_word"])]
        parts += ["<h2>Confusions</h2>", _image(confusion_png(metrics), "The confusion matrix")]
        parts += ["<h2>Worst mistakes</h2>", *_mistakes(run, predictions)]
    files = map(run.model_file, range(len(run.folds)))
    curves = [read_model(file).pipelines[0].facts["curve"] for file in files]
    parts += ["<h2>Learning curves</h2>", _image(curves_png(curves), "One curve for each fold")]
    if figures := [*_own_figures(run, predictions, cache)]:
        parts += ["<h2>What the model learned</h2>", *figures]
    settings = yaml.safe_dump(dict(run.settings), sort_keys=False, allow_unicode=True)
    parts += ["<h2>Settings</h2>", f"<pre>{escape(settings)}</pre>", "</html>"]
    return "\n".join(parts).encode("utf-8", "replace")


def _bars(tallies: Metrics) -> Iterator[str]:
    yield "<ul>"
    for name, tally in tallies.items():
        yield (
            f'<li><span>{escape(name)}</span><meter value="{tally["accuracy"]:.3f}"></meter>'
            f"<small>{tally['accuracy']:.0%} of {tally['clips']}</small></li>"
        )
    yield "</ul>"


def _mistakes(run: Run, predictions: Iterable[Prediction]) -> Iterator[str]:
    wrong = [prediction for prediction in predictions if not prediction.right]
    wrong.sort(key=lambda p: (errors_and_words(p.pairs)[0], p.shortfall), reverse=True)
    if not wrong:
        yield "<p>There were none.</p>"
        return
    yield f"<p>{min(len(wrong), _MISTAKES)} of {len(wrong)}, the widest miss first.</p>"
    source = build_features(run.settings["features"]).source
    for clip, label, *_ in wrong[:_MISTAKES]:
        try:
            pictures = source.pictures(clip)
            strip = "" if pictures is None else _image(strip_png(pictures), "Frames of the mouth")
        except InputError as error:  # a sentence can be scored though no mouth is found
            strip = f"<p>{escape(str(error))}</p>"
        said, read = (
            f"<strong>{escape(text or 'nothing')}</strong>" for text in (clip.label, label)
        )
        yield _figure(f"{said} read as {read}", f"{clip.speaker}, {clip.path}", strip)


@torch.no_grad()
def _own_figures(run: Run, predictions: Sequence[Prediction], cache: Path) -> Iterator[str]:
    """The recogniser's own pictures of a few words, on test clips if there are any."""
    fold = predictions[0].fold if predictions else 0
    (pipeline,) = read_model(run.model_file(fold)).pipelines
    clips = [p.clip for p in predictions if p.fold == fold] or run.clips
    examples = {c.label: c for c in clips if {*run.words_in(c.label)} <= {*pipeline.words}}
    store = FeatureCache(cache, gigabytes=math.inf)

    @memoised
    def example(clip: Clip) -> Example:
        (batch,) = store.batches(pipeline.features, [clip])
        pictures = memoised(lambda: pipeline.features.source.pictures(clip))
        return Example(pipeline.features(batch.originals()), pictures)

    for clip in [clip for clip in examples.values() if not clip.missing()][:_EXAMPLES]:
        own = [c for c in run.clips if c.speaker == clip.speaker and c != clip and not c.missing()]
        others = map(example, own[:: len(own) // _OTHERS + 1])
        for title, figure in pipeline.recogniser.figures(example(clip), others):
            image = _image(png_of(figure), title)
            yield _figure(escape(title), f"{clip.label}, {clip.speaker}", image)


def _figure(caption: str, aside: str, content: str) -> str:
    caption = f"<figcaption>{caption} <small>{escape(aside)}</small></figcaption>"
    return f"<figure>{caption}{content}</figure>"


def _image(png: bytes, description: str) -> str:
    source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    return f'<img alt="{escape(description)}" src="{source}">'
