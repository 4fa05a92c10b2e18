"""Downloading a package from the registry that npm is configured with, without npm."""

import base64
import http.client
import os
import re
import ssl
import urllib.request
from pathlib import Path
from urllib.parse import unquote, urlsplit

from compress.errors import InputError, ToolError
from compress.support.files import read_text
from compress.support.progress import progress

_NPM_DEFAULT = "https://registry.npmjs.org/"
_PREFIX = "npm_config_"
_CHUNK = 1 << 18


def download_package(name: str, version: str, size: int) -> bytes:
    """The package's archive, cut off soon after its expected `size`."""
    settings = _settings()
    request = _request(settings, f"{name}/-/{name}-{version}.tgz")
    archive = bytearray()
    try:
        context = ssl.create_default_context(cafile=settings.get("cafile") or None)
        with (
            urllib.request.urlopen(request, timeout=60, context=context) as response,
            progress(None, f"Downloading {name}", size) as bar,
        ):
            while len(archive) <= size and (chunk := response.read(_CHUNK)):
                archive += chunk
                bar.update(len(chunk))
    except (OSError, http.client.HTTPException) as error:
        raise ToolError(
            f"{request.full_url} cannot be downloaded: {getattr(error, 'reason', error)}; "
            "check the network, or name a mirror in NPM_CONFIG_REGISTRY"
        ) from error
    return bytes(archive)


def _request(settings: dict[str, str], path: str) -> urllib.request.Request:
    registry = urlsplit(settings.get("registry") or _NPM_DEFAULT)
    if registry.scheme not in ("http", "https") or not registry.hostname:
        raise InputError("npm's registry setting (NPM_CONFIG_REGISTRY or .npmrc) must start with https:// or http://")
    login, _, host = registry.netloc.rpartition("@")
    place = f"//{host}{registry.path.rstrip('/')}/"
    request = urllib.request.Request(f"{registry.scheme}:{place}{path}")
    if authorisation := _basic(unquote(login).encode()) if login else _stored_authorisation(settings, place):
        request.add_unredirected_header("Authorization", authorisation)
    return request


def _stored_authorisation(settings: dict[str, str], place: str) -> str | None:
    """Logins are kept under the registry's address, or under a folder above it."""
    while place != "//":
        if token := settings.get(f"{place}:_authToken"):
            return f"Bearer {token}"
        if encoded := settings.get(f"{place}:_auth"):
            return f"Basic {encoded}"
        if (user := settings.get(f"{place}:username")) and (password := settings.get(f"{place}:_password")):
            return _basic(f"{user}:".encode() + base64.b64decode(password))
        place = place[: place.rindex("/", 0, -1) + 1]
    return None


def _basic(login: bytes) -> str:
    return f"Basic {base64.b64encode(login).decode()}"


def _settings() -> dict[str, str]:
    """The user's .npmrc, and over it the environment."""
    variables = {key.lower(): value for key, value in os.environ.items() if value}
    stated = {key.removeprefix(_PREFIX): value for key, value in variables.items() if key.startswith(_PREFIX)}
    path = Path(stated.get("userconfig", "~/.npmrc")).expanduser()
    text = re.sub(r"\$\{(\w+)\}", lambda name: os.environ.get(name[1], ""), read_text(path) if path.is_file() else "")
    entries = re.findall(r"^[ \t]*([^\s#;=]+)[ \t]*=[ \t]*(\".*\"|'.*'|[^#;\n]*)", text, re.MULTILINE)
    return {key: value.strip().strip("\"'") for key, value in entries} | stated
