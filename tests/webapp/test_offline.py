"""Installing, working without the server, and updating."""

import shutil
from contextlib import suppress

import pytest

import compress
from compress.example import DETECTOR
from compress.example.leaves import draw_leaf
from compress.webapp.server import address, serving

# Older builds are dropped in the background, so this waits a while for there to be `count` caches.
MODELS_CACHED = """async (count) => {
    for (let turn = 0; turn < 300 && (await caches.keys()).length > count; turn++) {
        await new Promise((resolve) => setTimeout(resolve, 100));
    }
    const lists = await Promise.all((await caches.keys()).map(async (name) => (await caches.open(name)).keys()));
    return lists.flat().map((request) => new URL(request.url).pathname).filter((path) => path.endsWith(".onnx")).sort();
}"""


@pytest.fixture
def photo(tmp_path):
    draw_leaf(2)[0].save(tmp_path / "leaf.png")
    return tmp_path / "leaf.png"


def visit_until(tab, title):
    """On a busy core a visit can miss the update, which the next one must then show."""
    from playwright.sync_api import TimeoutError as Late

    with suppress(Late):
        tab.page.reload(timeout=30_000)
        tab.page.wait_for_selector(f"h1:text('{title}')", timeout=30_000)
        return
    tab.page.reload()
    tab.page.wait_for_selector(f"h1:text('{title}')")


def test_after_one_visit_every_model_works_without_a_network(new_tab, classifier, photo, tmp_path):
    compress.app([DETECTOR, classifier], tmp_path / "app")
    with serving(tmp_path / "app", 0) as port:
        tab = new_tab().open(address(port))
        assert tab.text("#offline") == "Works offline"
        devtools = tab.page.context.new_cdp_session(tab.page)
        errors = devtools.send("Page.getInstallabilityErrors")["installabilityErrors"]
        assert {error["errorId"] for error in errors} <= {"in-incognito"}
    tab.page.context.set_offline(True)
    tab.page.reload()
    tab.wait().choose_photo(photo).assert_shows(compress.predict(DETECTOR, photo)[0])
    assert tab.text("#offline") == "Works offline"
    tab.open(f"{address(port)}index.html?from=home").choose_photo(photo).choose_model("the model")
    tab.assert_shows(compress.predict(classifier, photo)[0])


def test_a_rebuilt_app_replaces_the_cached_one_and_spares_its_neighbour(new_tab, leaf_app, classifier, photo, tmp_path):
    for name in ("one", "two"):
        shutil.copytree(leaf_app, tmp_path / "host" / name)
    with serving(tmp_path / "host", 0) as port:
        tab = new_tab().open(f"{address(port)}two/").open(f"{address(port)}one/")
        compress.app(classifier, tmp_path / "host" / "one", name="Second")
        visit_until(tab, "Second")
        tab.wait().choose_photo(photo)

        compress.app(classifier, tmp_path / "host" / "one", name="Third")
        tab.page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
        tab.page.wait_for_selector("#update")
        assert tab.text("h1") == "Second"  # it holds a photo, so it asks first
        tab.page.tap("#update")
        tab.page.wait_for_selector("h1:text('Third')")
        tab.wait()
    tab.open(f"{address(port)}one/").choose_photo(photo).assert_shows(compress.predict(classifier, photo)[0])
    on_disk = [f"/{path.relative_to(tmp_path / 'host').as_posix()}" for path in (tmp_path / "host").rglob("*.onnx")]
    assert tab.page.evaluate(MODELS_CACHED, len(on_disk)) == sorted(on_disk)
    assert len(on_disk) == 2


def test_a_host_can_go_back_to_an_earlier_build(new_tab, serve, leaf_app, tmp_path):
    tab = new_tab().open(serve(shutil.copytree(leaf_app, tmp_path / "app")))
    first = tab.text("h1")
    compress.app(DETECTOR, tmp_path / "app", name="Second")
    visit_until(tab, "Second")
    tab.wait()
    shutil.copytree(leaf_app, tmp_path / "app", dirs_exist_ok=True)
    visit_until(tab, first)
    assert tab.wait().text("#status") == "Ready"


def test_a_damaged_upload_is_not_saved_and_the_next_visit_recovers(new_tab, serve, leaf_app, tmp_path):
    [model] = shutil.copytree(leaf_app, tmp_path / "app").rglob("*.onnx")
    whole, url = model.read_bytes(), serve(tmp_path / "app")
    model.write_bytes(whole[:1000])
    tab = new_tab().open(url)
    assert tab.text("#offline") == "Online only"
    assert "could not be downloaded" in tab.text("#unsaved")
    assert tab.text("#error").startswith("leaf-detector cannot be loaded")
    model.write_bytes(whole)
    assert (tab.open(url).text("#offline"), tab.text("#status")) == ("Works offline", "Ready")
