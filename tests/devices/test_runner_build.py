"""Building the runner. `.ci/phone-testbed` does the full builds that the other tests here run."""

import pytest

from compress.devices.runner import ncnn_source, tools
from compress.devices.runner.executable import build_runner, target_of
from compress.devices.runner.targets import TARGETS
from compress.errors import ToolError


@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
def test_a_runner_is_static_and_a_cached_one_needs_no_tools(testbed, target, monkeypatch):
    runner = build_runner(target)
    assert target_of(runner) == target
    assert b"/lib/ld-" not in runner.read_bytes()
    monkeypatch.setattr(tools, "_PACKAGES", ("absent",))
    assert build_runner(target) == runner


def test_missing_tools_name_the_extra(tmp_path, monkeypatch):
    monkeypatch.setenv("COMPRESS_RUNNER_CACHE", str(tmp_path))
    monkeypatch.setattr(tools, "_PACKAGES", ("absent",))
    with pytest.raises(ToolError, match=r"needs absent: pip install '\.\[phone\]'"):
        build_runner(TARGETS["arm64-v8a"])


def test_the_source_comes_from_pips_index_and_must_match_its_checksum(tmp_path, monkeypatch):
    pytest.importorskip("unearth")
    project, archive = tmp_path / "index" / "ncnn", f"ncnn-{ncnn_source.NCNN_VERSION}.tar.gz"
    project.mkdir(parents=True)
    (project / "index.html").write_text(f'<a href="{archive}">{archive}</a>')
    (project / archive).write_text("something else")
    monkeypatch.setenv("PIP_INDEX_URL", project.parent.as_uri())
    for name in ("PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS"):
        monkeypatch.setenv(name, project.parent.as_uri())
    with pytest.raises(ToolError, match="unexpected checksum"):
        ncnn_source.unpack_ncnn(tmp_path / "source")
    assert not (tmp_path / "source").exists()


def test_the_runner_is_built_from_the_ncnn_that_checks_its_outputs():
    from importlib.metadata import version

    assert version("ncnn") == ncnn_source.NCNN_VERSION
