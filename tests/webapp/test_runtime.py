"""Fetching the runtime, from a stand-in registry on loopback."""

import base64
import hashlib
import io
import os
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from compress.errors import InputError, ToolError
from compress.webapp import runtime

SCRIPT = b"export default 1;"
ARCHIVE_PATH = f"/npm/mirror/onnxruntime-web/-/onnxruntime-web-{runtime.VERSION}.tgz"
BASIC = base64.b64encode(b"me:p@ss").decode()


class Registry(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers["Authorization"]))
        self.send_response(302 if self.path == ARCHIVE_PATH else 200 if self.path == "/storage" else 404)
        self.send_header("Location", "/storage")
        self.end_headers()
        self.wfile.write(self.server.archive)

    def log_message(self, *_):
        pass


@pytest.fixture
def registry(monkeypatch, tmp_path):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for name in ("package/other.js", "package/ort.mjs"):
            member = tarfile.TarInfo(name)
            member.size = len(SCRIPT)
            tar.addfile(member, io.BytesIO(SCRIPT))
    monkeypatch.setattr(runtime, "_ARCHIVE_SHA256", hashlib.sha256(archive.getvalue()).hexdigest())
    monkeypatch.setattr(runtime, "_FILES", {"ort.js": ("package/ort.mjs", hashlib.sha256(SCRIPT).hexdigest())})
    for name in [name for name in os.environ if name.lower().startswith("npm_config_")]:
        monkeypatch.delenv(name)
    with HTTPServer(("127.0.0.1", 0), Registry) as server:
        server.archive, server.requests, server.host = archive.getvalue(), [], f"127.0.0.1:{server.server_port}"
        monkeypatch.setattr("compress.webapp.npm._NPM_DEFAULT", f"http://{server.host}/default/")
        settings = {"COMPRESS_APP_CACHE": tmp_path / "cache", "HOME": tmp_path, "no_proxy": "*", "TOKEN": "secret"}
        for name, value in settings.items():
            monkeypatch.setenv(name, str(value))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("npmrc", "authorisation"),
    [
        ("registry=http://HOST/npm/mirror\n//other.invalid/:_authToken=no", None),
        (
            '\ufeff; mine\r\nregistry = "http://HOST/npm/mirror/"\r\n//HOST/npm/:_authToken=${TOKEN}\r\n',
            "Bearer secret",
        ),
        (f"registry=http://HOST/npm/mirror/ # ours\n//HOST/:_auth={BASIC}", f"Basic {BASIC}"),
        ("registry=http://HOST/npm/mirror/\n//HOST/:username=me\n//HOST/:_password=cEBzcw==", f"Basic {BASIC}"),
        ("registry=http://me:p%40ss@HOST/npm/mirror/", f"Basic {BASIC}"),
    ],
)
def test_npmrc_names_the_registry_and_its_login_follows_no_redirect(registry, tmp_path, npmrc, authorisation):
    (tmp_path / ".npmrc").write_bytes(npmrc.replace("HOST", registry.host).encode())
    assert [path.read_bytes() for path in runtime.fetch_runtime()] == [SCRIPT]
    assert registry.requests == [(ARCHIVE_PATH, authorisation), ("/storage", None)]


def test_it_is_fetched_once_and_again_if_damaged(registry, monkeypatch, tmp_path):
    (tmp_path / ".npmrc").write_text(f"registry=http://{registry.host}/overruled")
    monkeypatch.setenv("NPM_CONFIG_REGISTRY", f"http://{registry.host}/npm/mirror")
    [script] = runtime.fetch_runtime()
    assert runtime.fetch_runtime() == list(script.parent.iterdir())
    assert len(registry.requests) == 2
    script.write_text("damaged")
    assert runtime.fetch_runtime()[0].read_bytes() == SCRIPT


def test_failures_are_named_and_leave_nothing(registry, monkeypatch, tmp_path):
    registry.archive += b"\0"
    for address, failure, message in [
        (f"http://{registry.host}/npm/mirror", ToolError, "unexpected checksum"),
        (f"http://me:secret@{registry.host}/wrong", ToolError, "cannot be downloaded: Not Found"),
        (registry.host, InputError, "must start with https://"),
    ]:
        monkeypatch.setenv("npm_config_registry", address)
        with pytest.raises(failure, match=message) as raised:
            runtime.fetch_runtime()
        assert "secret" not in str(raised.value)
    assert not (tmp_path / "cache").exists()
