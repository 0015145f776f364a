"""A run's report as one HTML page, which needs no other file and runs no script."""

import base64
from collections.abc import Iterable, Iterator, Sequence
from html import escape

import yaml

from lipread.common.word_alignment import errors_and_words
from lipread.errors import InputError
from lipread.experiment.predictions import Prediction
from lipread.experiment.runs import Run
from lipread.features import build_features
from lipread.prediction.model_file import read_model
from lipread.reports.confusion import confusion_png
from lipread.reports.metrics import Metrics, connected
from lipread.reports.pictures import curves_png, strip_png
from lipread.reports.text import look_alikes, summary

_MISTAKES = 12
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


def report_page(run: Run, predictions: Sequence[Prediction], metrics: Metrics) -> bytes:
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
        yield (
            f"<figure><figcaption><strong>{escape(clip.label)}</strong> read as "
            f"<strong>{escape(label or 'nothing')}</strong> "
            f"<small>{escape(clip.speaker)}, {escape(str(clip.path))}</small></figcaption>"
            f"{strip}</figure>"
        )


def _image(png: bytes, description: str) -> str:
    return f'<img alt="{description}" src="data:image/png;base64,{base64.b64encode(png).decode()}">'
