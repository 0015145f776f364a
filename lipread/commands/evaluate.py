"""Load a run's models and score them again. With two runs, compare them by a paired test."""

import argparse
import json
from pathlib import Path

from lipread.common.places import default_cache


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("lipread evaluate", description=__doc__)
    add = parser.add_argument
    add("run", type=Path, metavar="RUN", help="a run's folder, or a sweep's")
    add("other", type=Path, nargs="?", metavar="OTHER_RUN", help="a run to compare it with")
    add("--manifest", type=Path, metavar="FILE", help="score these clips, not the run's own")
    add("--noise", metavar="SOURCE", help="to add to the sound: car, a recording, or a folder")
    add("--snr", type=float, metavar="DB", help="the ratio of signal to that noise, in decibels")
    add("--seed", type=int, default=0, help="of the noise (default: 0)")
    add("--adapt", action="store_true", help="to each speaker's test clips, without their labels")
    add("--json", action="store_true", help="print the figures as JSON")
    add("--picture", type=Path, metavar="FILE.png", help="the confusion matrix (default: in RUN)")
    add("--report", nargs="?", const="", metavar="FILE.html", help="one page (default: in RUN)")
    add("--device", default="auto", help="cpu, cuda, ... (default: CUDA if there is one)")
    add("--cache-dir", type=Path, default=default_cache(), metavar="DIR", help="of the features")
    add("--allow", action="append", default=[], metavar="CODE", help="a file or name it may run")
    options = parser.parse_args(arguments)
    if (options.noise is None) != (options.snr is None):
        parser.error("--noise and --snr go together")
    if options.report and Path(options.report).suffix.lower() not in (".html", ".htm"):
        parser.error(f"--report writes a .html file, not {options.report}")
    if options.picture and options.picture.suffix.lower() != ".png":
        parser.error(f"--picture writes a .png file, not {options.picture}")
    if (options.report is not None or options.picture) and options.other:
        parser.error("--report and --picture take one run")
    from lipread.common.targets import allowing

    with allowing(options.allow):
        (_tabulate if _is_sweep(options.run) else _evaluate)(options)


def _is_sweep(folder: Path) -> bool:
    return not (folder / "run.json").exists() and any(folder.glob("*/run.json"))


def _tabulate(options: argparse.Namespace) -> None:
    from lipread.errors import InputError
    from lipread.reports.sweeps import sweep_lines, sweep_rows

    wishes = options.other, options.manifest, options.noise, options.picture, options.report
    if options.adapt or any(wish is not None for wish in wishes):
        raise InputError(
            f"{options.run}: a sweep's folder gives only a table; name one of its runs"
        )
    rows = sweep_rows(sorted(file.parent for file in options.run.glob("*/run.json")))
    print(json.dumps(rows, indent=1) if options.json else "\n".join(sweep_lines(rows)))


def _evaluate(options: argparse.Namespace) -> None:
    from lipread.common.devices import choose_device
    from lipread.corpora import load_corpus
    from lipread.experiment.evaluation import score_held_out, score_others
    from lipread.experiment.runs import Run
    from lipread.reports.comparison import compare
    from lipread.reports.metrics import measure
    from lipread.reports.text import comparison_lines, print_report, summary
    from lipread.sound.noise import Noise

    runs = [Run.open(folder) for folder in (options.run, options.other) if folder]
    cache, device = options.cache_dir, choose_device(options.device)
    noise = None if options.noise is None else Noise(options.noise, options.snr, options.seed)
    if options.manifest:
        clips = load_corpus({"name": "manifest", "root": options.manifest}, cache)
        clips = [clip for clip in clips if clip.split == "test"] or clips
        predictions = [
            score_others(run, clips, cache, device, noise, options.adapt) for run in runs
        ]
    else:
        predictions = [score_held_out(run, cache, device, noise, options.adapt) for run in runs]
    figures = [
        measure(run, found, options.adapt) for run, found in zip(runs, predictions, strict=True)
    ]

    if options.other:
        comparison = compare(*predictions)
        if options.json:
            return print(json.dumps(comparison | {"runs": figures}, indent=1))
        for run, metrics in zip(runs, figures, strict=True):
            print(f"{run.folder}:", *summary(metrics))
        return print(*comparison_lines(comparison), sep="\n")
    if options.json:
        print(json.dumps(figures[0], indent=1))
    else:
        print_report(figures[0])
    if figures[0]["clips"]:
        _draw(figures[0], options)
    if options.report is not None:
        from lipread.reports.page import report_page

        path = Path(options.report or _in_run("report", ".html", options))
        _write("The report", path, report_page(runs[0], predictions[0], figures[0], cache))


def _draw(metrics: dict, options: argparse.Namespace) -> None:
    from lipread.reports.confusion import confusion_png

    path = options.picture or _in_run("confusion", ".png", options)
    _write("\nThe confusion matrix", path, confusion_png(metrics))


def _in_run(name: str, suffix: str, options: argparse.Namespace) -> Path:
    """Other clips, or another noise, get a file of their own."""
    parts = [name, *(Path(file).stem for file in (options.manifest, options.noise) if file)]
    level = f"-{options.snr:g}dB" if options.noise else ""
    return options.run / f"{'-'.join(parts)}{level}{'-adapted' * options.adapt}{suffix}"


def _write(what: str, path: Path, content: bytes) -> None:
    from lipread.common.storage import write_bytes
    from lipread.common.terminal import note

    write_bytes(path, content)
    note(f"{what} is in {path}")
