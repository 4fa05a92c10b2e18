"""The folder, the refusals and the server."""

import http.client
import json
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from urllib.parse import urlsplit

import pytest

import compress
from compress.errors import InputError
from compress.example import DETECTOR
from compress.formats.ensemble import EnsembleFile, write_ensemble
from compress.model.spec import DefaultBoxHead
from compress.webapp.networks import _check_runs_in_page
from compress.webapp.server import serving


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def get(port, path, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    connection.request("GET", path, headers=headers)
    with connection.getresponse() as response:
        return response.status, response.headers["Content-Type"], response.read()


def test_serve_prints_its_address_and_ends_at_ctrl_c(tmp_path):
    command = [sys.executable, "-m", "compress", "app", DETECTOR, "-o", "my app", "--serve", "--port", "0", "--json"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        try:
            lines = []
            while (line := process.stdout.readline()) not in ("}\n", ""):
                lines.append(line)
            result = json.loads("".join(lines) + "}")
            port, [model] = urlsplit(result["url"]).port, result["models"]
            assert b"<title>my app</title>" in get(port, "/")[2]
            assert len(get(port, f"/{model['file']}")[2]) / 1e6 == model["size_mb"]
            assert (model["name"], model["task"]) == ("leaf-detector", "detect")
        finally:
            process.send_signal(signal.SIGINT)
        assert process.stdout.read() == ""
    assert process.returncode == 0


def test_the_server_gives_only_the_app_and_only_as_localhost(leaf_app):
    [wasm] = leaf_app.rglob("*.wasm")
    with serving(leaf_app, 0) as port:
        assert get(port, f"/{wasm.relative_to(leaf_app).as_posix()}")[:2] == (200, "application/wasm")
        assert [get(port, path)[0] for path in ("/assets/", "/.compress/lock", "/%2ecompress/lock")] == [404] * 3
        assert get(port, "/", Host=f"site.invalid:{port}")[0] == 403
        with pytest.raises(InputError, match=f"port {port} cannot be used.*--port"):
            compress.app(DETECTOR, leaf_app, serve=True, port=port)


def test_a_rebuild_leaves_no_old_model_and_keeps_the_users_files(leaf_app, classifier, tmp_path):
    folder = tmp_path / "app"
    compress.app(classifier, folder)
    (folder / "CNAME").write_text("mine")
    compress.app(DETECTOR, folder)
    assert (folder / "CNAME").read_text() == "mine"
    (folder / "CNAME").unlink()
    assert contents(folder) == contents(leaf_app)


def test_models_are_named_apart_and_without_their_paths(tmp_path):
    sources = [
        tmp_path / "private" / name for name in ("a/best.safetensors", "b/best.safetensors", "c/model.safetensors")
    ]
    for path in sources:
        path.parent.mkdir(parents=True)
        shutil.copy(DETECTOR, path)
    result = compress.app(sources, tmp_path / "app")
    assert [model["name"] for model in result["models"]] == ["best", "best (2)", "c"]
    assert not any(str(tmp_path).encode() in content for content in contents(tmp_path / "app").values())


def test_a_refusal_leaves_the_app_as_it_was(leaf_app, tmp_path):
    folder = shutil.copytree(leaf_app, tmp_path / "app")
    ensemble = tmp_path / "both.yaml"
    write_ensemble(ensemble, EnsembleFile(members=[str(DETECTOR)] * 2))
    for models, options, message in [
        (DETECTOR, {"raw_outputs": True}, "does not know what its outputs mean"),
        ([DETECTOR, ensemble], {}, r"both\.yaml: is an ensemble"),
        ([DETECTOR, tmp_path / "missing.pt"], {}, "no such file"),
        ([], {}, "at least one model"),
        (DETECTOR, {"device": "local"}, "for this machine, use --serve"),
    ]:
        with pytest.raises(InputError, match=message):
            compress.app(models, folder, **options)
    assert contents(folder) == contents(leaf_app)


def test_two_stages_and_other_heads_are_refused(classifier):
    with pytest.raises(InputError, match="net: is 2 networks"):
        _check_runs_in_page(replace(classifier, graphs={**classifier.graphs, "regions": classifier.graph}), "net")
    spec = classifier.spec.model_copy(update={"head": DefaultBoxHead(steps=((8, 8),), boxes=(((8, 8),),))})
    with pytest.raises(InputError, match="net: the app cannot decode its default_boxes head"):
        _check_runs_in_page(replace(classifier, spec=spec), "net")


def test_other_folders_are_not_written_into(tmp_path):
    (tmp_path / "model.json").write_text("{}")
    with pytest.raises(InputError, match="compress did not make it"):
        compress.app(DETECTOR, tmp_path)
    (tmp_path / ".compress").mkdir()
    with pytest.raises(InputError, match="holds an exported model"):
        compress.app(DETECTOR, tmp_path)
