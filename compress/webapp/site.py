"""The app's folder.

Everything under assets/ is named by its content. So a page never meets a file of another build, whatever a host or a
browser has cached, and an update downloads only what changed.
"""

import base64
import hashlib
import json
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Template

from compress.errors import InputError
from compress.formats.exported import MANIFEST_FILE
from compress.formats.manifest import Postprocessing
from compress.support.files import check_output_folder, file_digest, read_text, write_text
from compress.webapp.icon import COLOR, draw_icon
from compress.webapp.networks import AppNetwork
from compress.webapp.runtime import SCRIPT

PAGE = Path(__file__).with_name("page")
_ASSETS, _INDEX, _WEB_MANIFEST, _SERVICE_WORKER = "assets", "index.html", "app.webmanifest", "service-worker.js"
_ICONS = {f"icon-{side}.png": side for side in (192, 512)}
# Hosts and git may rewrite text files, so only these are held to a checksum.
_CHECKED_SUFFIXES = (".onnx", ".wasm")


def check_app_folder(folder: Path, inputs: Iterable[Path]) -> None:
    check_output_folder(folder, inputs)
    if (folder / MANIFEST_FILE).exists():
        raise InputError(f"{folder}: holds an exported model; give the app a folder of its own with -o")


def write_site(folder: Path, name: str, networks: Sequence[AppNetwork], runtime: Sequence[Path]) -> dict[str, Any]:
    """Write every file in a scratch folder, ready for `publish_site`, and describe the app."""
    runtime_folder = f"{_ASSETS}/{runtime[0].parent.name}"
    (folder / runtime_folder).mkdir(parents=True)
    for path in runtime:
        shutil.copyfile(path, folder / runtime_folder / path.name)
    models = [_write_network(network, folder) for network in networks]
    settings = {
        "format": "compress-app",
        "version": 1,
        "name": name,  # a renamed app is another build of the page
        "runtime": f"{runtime_folder}/{SCRIPT}",
        "postprocessing": Postprocessing().model_dump(),
        "models": models,
    }
    page = _write_page(folder, settings)
    for file, side in _ICONS.items():
        draw_icon(side).save(folder / file)
    write_text(folder / _WEB_MANIFEST, json.dumps(_web_manifest(name), indent=2) + "\n")
    index = Template(read_text(PAGE / _INDEX), autoescape=True)
    write_text(folder / _INDEX, index.render(name=name, page=page, color=COLOR))
    _write_service_worker(folder, page)
    return {
        "name": name,
        "size_mb": sum((folder / file).stat().st_size for file in _files(folder)) / 1e6,
        "models": [
            {**{key: model[key] for key in ("name", "task", "file", "size_mb")}, "input": model["spec"]["input_size"]}
            for model in models
        ],
    }


def publish_site(scratch: Path, folder: Path) -> None:
    """Move a finished app into place. At every moment, the page in the folder has all its files."""
    files = _files(scratch)
    for file in sorted(files, key=lambda file: (file == _SERVICE_WORKER, file == _INDEX)):
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (scratch / file).replace(folder / file)
    for pattern in ("model-*.onnx", "page-*", "onnxruntime-web-*"):
        for path in (folder / _ASSETS).glob(pattern):
            if not any(file.startswith(f"{_ASSETS}/{path.name}") for file in files):
                (shutil.rmtree if path.is_dir() else Path.unlink)(path)


def _write_network(network: AppNetwork, folder: Path) -> dict[str, Any]:
    path, spec = network.write(folder), network.model.spec
    file, size_mb = f"{_ASSETS}/model-{file_digest(path)[:12]}.onnx", path.stat().st_size / 1e6
    path.replace(folder / file)
    used = spec.model_dump(mode="json", include={"classes", "input_size", "preprocessing"})
    return {"name": network.name, "task": spec.task, "file": file, "size_mb": size_mb, "spec": used}


def _write_page(folder: Path, settings: dict[str, Any]) -> str:
    scripts = [path for path in sorted(PAGE.glob("*.js")) if path.name != _SERVICE_WORKER]
    texts = {path.name: read_text(path) for path in [*scripts, PAGE / "style.css"]}
    texts["settings.js"] = f"export default {json.dumps(settings)};\n"
    page = f"{_ASSETS}/page-{_short_digest(texts)}"
    for name, text in texts.items():
        write_text(folder / page / name, text)
    return page


def _web_manifest(name: str) -> dict[str, Any]:
    return {
        "name": name,
        "short_name": name,
        "start_url": "./",
        "scope": "./",
        "display": "standalone",
        "theme_color": COLOR,
        "background_color": COLOR,
        "icons": [
            {"src": file, "sizes": f"{side}x{side}", "type": "image/png", "purpose": purpose}
            for file, side in _ICONS.items()
            for purpose in ("any", "maskable")
        ],
    }


def _write_service_worker(folder: Path, page: str) -> None:
    """A browser looks for an update by comparing this file, so it changes whenever any other does."""
    digests = {file: file_digest(folder / file) for file in _files(folder)}
    checksums = {
        file: f"sha256-{base64.b64encode(bytes.fromhex(digest)).decode()}" if file.endswith(_CHECKED_SUFFIXES) else ""
        for file, digest in digests.items()
        if file != _INDEX
    }
    build = {"id": _short_digest(digests), "page": page, "files": checksums}
    code = read_text(PAGE / _SERVICE_WORKER)
    write_text(folder / _SERVICE_WORKER, f"const BUILD = {json.dumps(build, indent=2)};\n\n{code}")


def _files(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def _short_digest(texts: dict[str, str]) -> str:
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:12]
