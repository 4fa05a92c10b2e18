"""A phone-sized headless Chromium, and apps for it on loopback servers."""

import shutil
from contextlib import ExitStack

import numpy as np
import pytest

import compress
from compress.example import DETECTOR
from compress.model.model import Model
from compress.model.spec import IMAGENET_PREPROCESSING, LogitsHead, Spec
from compress.webapp.server import address, serving
from tests.networks import Sketch

PHONE = {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True}
# What the page shows, read back from its layout: each row, and its box in the photo's own pixels.
READ_FINDINGS = """() => {
    const photo = document.getElementById("photo"), shown = photo.getBoundingClientRect();
    const x = (at) => (at - shown.left) / shown.width * photo.naturalWidth;
    const y = (at) => (at - shown.top) / shown.height * photo.naturalHeight;
    const boxes = [...document.querySelectorAll(".box")].map((box) => box.getBoundingClientRect());
    return [...document.querySelectorAll(".row")].map((row, index) => ({
        class_name: row.querySelector(".name").textContent,
        score: Number(row.querySelector("data").value),
        box: boxes[index] && [x(boxes[index].left), y(boxes[index].top), x(boxes[index].right), y(boxes[index].bottom)],
    }));
}"""


class Tab:
    """The app as its user sees it."""

    def __init__(self, page):
        self.page, self.problems = page, []
        page.set_default_timeout(120_000)
        page.on("pageerror", lambda error: self.problems.append(str(error)))
        page.on("console", lambda line: "Content Security Policy" in line.text and self.problems.append(line.text))

    def open(self, url):
        self.page.goto(url)
        return self.wait()

    def wait(self):
        self.page.wait_for_selector("main[aria-busy=false]")
        return self

    def choose_photo(self, path, button="Choose photo"):
        self.page.get_by_label(button).set_input_files(path)
        return self.wait()

    def choose_model(self, name):
        self.page.get_by_role("radio", name=name).check()
        return self.wait()

    def text(self, selector):
        return self.page.inner_text(selector)

    def assert_shows(self, prediction):
        """`prediction` is one picture's result from `compress.predict`."""
        self.page.wait_for_selector("#frame")
        found, expected = self.page.evaluate(READ_FINDINGS), prediction.get("detections") or prediction["classes"]
        assert [item["class_name"] for item in found] == [item["class_name"] for item in expected]
        np.testing.assert_allclose([item["score"] for item in found], [item["score"] for item in expected], atol=1e-4)
        if "detections" in prediction:
            side = self.page.evaluate("Math.max(photo.naturalWidth, photo.naturalHeight)")
            boxes = ([item["box"] for item in items] for items in (found, expected))
            np.testing.assert_allclose(*boxes, atol=side / 2000)  # the layout rounds to 1/64 of a screen pixel


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not program:
        pytest.skip("needs Chromium on PATH")
    with playwright.sync_playwright() as driver:
        loopback_only = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost"
        yield driver.chromium.launch(executable_path=program, args=[loopback_only, "--no-proxy-server"])


@pytest.fixture(scope="module")
def new_tab(browser):
    """Makes tabs that share no storage."""
    with ExitStack() as contexts:
        tabs = []

        def make():
            tabs.append(Tab(contexts.enter_context(browser.new_context(**PHONE)).new_page()))
            return tabs[-1]

        yield make
    assert not [problem for tab in tabs for problem in tab.problems]


@pytest.fixture(scope="module")
def serve():
    with ExitStack() as servers:
        yield lambda folder: address(servers.enter_context(serving(folder, 0)))


@pytest.fixture(scope="session")
def classifier():
    sketch = Sketch()
    logits = sketch.op("global_avg_pool", sketch.layer(sketch.layer("images", 8, 3, 2), 7, 3, 2, act=None))
    names = tuple(f"kind {index}" for index in range(7))
    spec = Spec(
        classes=names, input_size=(48, 48), size_multiple=None, preprocessing=IMAGENET_PREPROCESSING, head=LogitsHead()
    )
    return Model.of(sketch.finish([sketch.add("flatten", logits)]), spec)


@pytest.fixture(scope="session")
def leaf_app(tmp_path_factory):
    """The demo's detector as an app. Copy it before changing it."""
    folder = tmp_path_factory.mktemp("leaf-app") / "app"
    compress.app(DETECTOR, folder)
    return folder
