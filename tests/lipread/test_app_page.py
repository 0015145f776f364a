"""`lipread app` in Chromium, whose camera is a rendered video."""

import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

import cv2
import pytest
from playwright.sync_api import expect, sync_playwright
from support.camera import RATE, filmed

import lipread

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")
LIPREAD = sys.executable, "-c", "from lipread.cli import main; main()"
PATIENCE = 120_000  # milliseconds; the video loops, so a slow machine only takes longer
WATER, THANKS = "Water, please?", "<b>شكرا</b>"

# A headless browser has no voices, and its camera cannot be busy.
STAND_INS = """
window.spoken = [];
window.SpeechSynthesisUtterance = class { constructor(text) { this.text = text; } };
speechSynthesis.speak = ({ text, voice }) => spoken.push([text, voice.name]);
speechSynthesis.getVoices = () => ["online", "offline"].map((name) => (
  { name, voiceURI: name, lang: "en", default: name === "online", localService: name !== "online" }
));
const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
navigator.mediaDevices.getUserMedia = (wish) =>
  window.busy ? Promise.reject(new DOMException("", "NotReadableError")) : open(wish);
"""


@contextmanager
def app(folder):
    """Yields its address, and kills it."""
    arguments = *LIPREAD, "app", folder, "--port", "0", "--no-browser"
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield next(line.split()[1] for line in server.stdout if line.startswith("Open"))
        finally:
            server.kill()


def film(path, word, take=0):
    frames = [cv2.cvtColor(image, cv2.COLOR_RGB2YUV_I420) for image in filmed(word, take=take)]
    header = f"YUV4MPEG2 W160 H120 F{RATE}:1 Ip A1:1 C420jpeg\n".encode()
    path.unlink(missing_ok=True)  # the browser may still hold the last one
    path.write_bytes(header + b"".join(b"FRAME\n" + frame.tobytes() for frame in frames))


@pytest.fixture
def browser(tmp_path):
    film(camera := tmp_path / "camera.y4m", "one")
    flags = "--use-fake-device-for-media-stream", f"--use-file-for-fake-video-capture={camera}"
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=CHROMIUM, args=flags)
        context = chromium.new_context(viewport={"width": 360, "height": 640})
        context.set_default_timeout(PATIENCE)
        context.add_init_script(STAND_INS)
        yield context
        chromium.close()


def test_teach_talk_correct_and_restart(browser, tmp_path):
    folder, page, requests, errors = tmp_path / "takes", browser.new_page(), [], []
    browser.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", errors.append)
    said = page.locator("#said")

    def press(name):
        page.get_by_role("button", name=name, exact=True).press("Enter")

    def mouth(word, take=0):
        press("Pause")
        film(tmp_path / "camera.y4m", word, take)
        press("Resume")

    def teach(phrase):
        expect(page.get_by_text("I can see your lips")).to_be_visible()
        page.get_by_label("What would you like to say?").fill(phrase)
        press("Record")
        expect(page.get_by_role("button", name=f"Take 2: {phrase}")).to_be_visible()
        page.locator("#stop").dispatch_event("click")  # it may have stopped by itself

    with app(folder) as first:
        page.goto(first)
        expect(page.get_by_text("The camera was refused")).to_be_visible()
        browser.grant_permissions(["camera"])
        page.evaluate("window.busy = true")
        press("Try again")
        expect(page.get_by_text("The camera is in use")).to_be_visible()
        page.evaluate("window.busy = false")
        press("Try again")
        teach(WATER)
        expect(page.locator("#outline")).to_have_attribute("d", re.compile(r"M\d.*ZM\d.*Z"))
        mouth("three")
        teach(THANKS)
        expect(page.get_by_text("I expect to get")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360

        page.get_by_role("button", name=f"Take 1: {WATER}").press("Enter")
        expect(page.locator("#player")).to_have_js_property("videoWidth", 480)
        press("Delete this take")
        expect(page.get_by_text("Deleted takes", exact=True)).to_be_visible()
        press("Undo")
        expect(page.get_by_text("Deleted takes", exact=True)).to_be_hidden()

        press("Talk")
        expect(said).to_have_text(THANKS)
        assert [THANKS, "offline"] in page.evaluate("spoken")
        press("Pause")
        takes = len(list(folder.glob("*/*.mov")))
        page.get_by_role("group", name="Not right?").get_by_text(THANKS).press("Enter")
        expect(page.get_by_text("Kept as a take")).to_be_visible()

    expect(page.get_by_role("alertdialog", name="lipread has stopped")).to_be_visible()
    assert len(list(folder.glob("*/*.mov"))) == takes + 1
    assert lipread.load(folder).words == [THANKS, WATER]
    film(tmp_path / "camera.y4m", "one", take=2)
    with app(folder) as second:
        page.goto(second)
        expect(said).to_have_text(WATER)
        (other := browser.new_page()).goto(second)
        other.get_by_role("button", name="Use it here instead").press("Enter")
        expect(page.get_by_role("alertdialog", name="open in another tab")).to_be_visible()
    assert errors == []
    assert all(url.startswith((first, second, "blob:")) for url in requests)
