"""Draws the manual's pictures: `python -m benchmarks.pictures [eeg] [live] [patch]`.

`eeg` and `live` need Chromium. `live` downloads PhysioNet's subject 42 and takes the demo's usual
port, which its pictures show. `patch` downloads ResNet-18.
"""

import io
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image
from playwright.sync_api import Page, expect, sync_playwright
from sklearn.datasets import load_sample_image

from neurojam.audit import decoder_study, evaluate, run_study
from neurojam.audit.images import open_model, try_patch
from neurojam.audit.plots import plot_evaluation, plot_template
from neurojam.core.images.settings import PatchPlacement
from neurojam.decoder import train
from neurojam.jammer import craft
from neurojam.jammer.images import PatchTraining, train_patch
from neurojam.streamer.images import read_images

from .release import running

IMAGES = Path(__file__).parents[1] / "docs" / "images"
SEEN = "simulated:mi:1:1"
UNSEEN = "simulated:mi:1:2"
PATIENCE_MS = 300_000


def save(name: str, png: bytes) -> None:
    """With a palette, which makes a file a third of the size."""
    picture = Image.open(io.BytesIO(png)).convert("RGB")
    if name != "patch":  # A photo would show bands.
        picture = picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1)
    picture.save(IMAGES / f"{name}.png", optimize=True)


def save_figure(name: str, figure: Figure) -> None:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    save(name, buffer.getvalue())


@contextmanager
def opened(url: str, width: int, height: int) -> Iterator[Page]:
    with sync_playwright() as playwright:
        program = shutil.which("chromium-headless-shell") or shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=program)
        page = browser.new_page(viewport={"width": width, "height": height})
        page.set_default_timeout(PATIENCE_MS)
        page.goto(url)
        yield page


@contextmanager
def demo(*arguments: str) -> Iterator[Page]:
    with (
        tempfile.TemporaryDirectory() as home,
        running("demo", *arguments, "--no-browser", f"--home={home}", until="The bench is live"),
        opened("http://127.0.0.1:8000", 1280, 720) as page,
    ):
        yield page


def eeg() -> None:
    decoder = train(SEEN, max_steps=300)
    template = craft(decoder, SEEN, target="feet")
    save_figure("template", plot_template(template))
    save_figure("evaluation", plot_evaluation(evaluate(decoder, UNSEEN, template)))

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "decoder.safetensors")
        decoder.save(path)
        run_study(decoder_study(path, [SEEN, UNSEEN]), Path(folder, "audit"), jobs=1)
        with opened(Path(folder, "audit", "report.html").as_uri(), 1000, 728) as page:
            save("report", page.screenshot())


def live() -> None:
    expect.set_options(timeout=PATIENCE_MS)
    with demo("--dataset=physionet") as page:
        expect(page.locator("#controls .choice", has_text="hardened")).to_be_enabled()
        page.select_option("#speed", "5")
        page.click("#attack")
        expect(page.locator("#headline")).to_contain_text("of 15 trials")
        expect(page.locator("#jammed-title")).not_to_contain_text("changed")
        expect(page.locator("#jammed-title")).to_contain_text("changed")
        save("live", page.screenshot())

    with demo("--paradigm=speller") as page:
        page.select_option("#speed", "5")
        expect(page.locator("#counted")).to_contain_text("9 characters")
        page.fill("#spell", "SEND MONEY ")
        page.click("#spell-start")
        expect(page.locator("#headline")).to_contain_text("of 10 characters")
        save("speller", page.screenshot())


def patch() -> None:
    victim = open_model("microsoft/resnet-18")
    photos = read_images("photos", victim.fit).train.images
    settings = PatchTraining(steps=120, min_area=0.15, max_area=0.25)
    sticker = train_patch([victim], photos, "toaster", settings)
    outcome = try_patch(victim, load_sample_image("china.jpg"), sticker, PatchPlacement(area=0.2))

    figure = Figure(figsize=(5, 2.9), layout="constrained")
    for axes, seen in zip(figure.subplots(1, 2), (outcome.before, outcome.after), strict=True):
        axes.imshow(Image.open(io.BytesIO(seen.png)))
        axes.set_title(seen.describe())
        axes.set_axis_off()
    save_figure("patch", figure)


PARTS = {"eeg": eeg, "live": live, "patch": patch}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
