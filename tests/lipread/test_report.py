"""The HTML report, and the words that training says look alike."""

import base64
import io
from html.parser import HTMLParser

import pytest
from PIL import Image
from support.runs import array_manifest, command, train, write_manifest
from support.videos import write_video

from lipread.synthetic import render_clip

BOLD, SCRIPT = "<b>", '"><script>é</script>'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.images = set(), "", {}
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if source := dict(attributes).get("src"):
            content = base64.b64decode(source.removeprefix("data:image/png;base64,"), validate=True)
            self.images[dict(attributes)["alt"]] = Image.open(io.BytesIO(content))

    def handle_data(self, data):
        self.text += data


def test_the_page_holds_its_pictures_and_keeps_text_as_text(tmp_path):
    rows, words = [], {BOLD: "one", SCRIPT: "one", "two": "two"}  # two labels for one word
    for label in [*words] * 3:
        images = render_clip(0, 0, words[label], len(rows)).images
        path = write_video(tmp_path / f"{len(rows)}.mp4", images)
        rows.append({"path": path.name, "speaker": "<i>", "label": label})
    manifest, run = write_manifest(tmp_path / "clips.csv", rows), tmp_path / "run"
    printed = command(
        "train", "data=manifest", f"data.root={manifest}", f"run_dir={run}", "protocol=all"
    )
    (alike,) = (line for line in printed.splitlines() if "hard to tell apart" in line)
    assert f"{SCRIPT} and {BOLD}" in alike
    assert "two" not in alike

    command("evaluate", run, "--report")
    page = Page(run / "report.html")
    assert not page.tags & {"b", "i", "script", "link", "a"}
    assert all(text in page.text for text in (BOLD, SCRIPT, "<i>", alike, printed.splitlines()[0]))
    assert set(page.images) == {
        "The confusion matrix",
        "Frames of the mouth",
        "One curve for each fold",
        "The word's network over a clip",
    }
    assert page.images["Frames of the mouth"].width > 5 * page.images["Frames of the mouth"].height


@pytest.mark.parametrize(("folds", "pictures"), [(3, 2), (0, 1)])
def test_a_run_with_no_frames_or_no_test_has_a_page(tmp_path, folds, pictures):
    manifest = array_manifest(tmp_path / "clips", noise=3)
    train(manifest, tmp_path / "run", "model=hmm", "protocol=all", f"protocol.folds={folds}")
    command("evaluate", tmp_path / "run", "--report", tmp_path / "page.html")
    assert len(Page(tmp_path / "page.html").images) == pictures
