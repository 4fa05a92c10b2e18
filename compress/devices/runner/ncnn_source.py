"""NCNN's C++ source, from the package index that pip is configured with."""

import ast
import hashlib
import io
import ssl
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import cast

from compress.errors import ToolError

NCNN_VERSION = "1.0.20261020"
_SHA256 = "ad8cdd63e9755cfa8e23b9b6d9ce46156077d80298a89e7c3ba325ffccfca200"


def unpack_ncnn(folder: Path) -> Path:
    """Download the source into `folder`, and return its root."""
    archive = _download()
    if hashlib.sha256(archive).hexdigest() != _SHA256:
        raise ToolError(f"the package index gave a source of ncnn {NCNN_VERSION} with an unexpected checksum")
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        # The pinned checksum vouches for the names inside.
        tar.extraction_filter = lambda member, _: member
        tar.extractall(folder, [member for member in tar if "/glslang/" not in member.name])
    return folder / f"ncnn-{NCNN_VERSION}"


def _download() -> bytes:
    # `pip download` runs ncnn's setup.py, which stamps today's date as the version and so fails.
    import httpx2
    from unearth import PackageFinder
    from unearth.auth import MultiDomainBasicAuth
    from unearth.fetchers import Fetcher, PyPIClient

    settings = _pip_settings()
    verify = ssl.create_default_context(cafile=settings["cert"]) if "cert" in settings else True
    with PyPIClient(trusted_hosts=settings.get("trusted-host", "").split(), verify=verify, timeout=60) as client:
        index = settings.get("index-url", "").split()
        finder = PackageFinder(cast(Fetcher, client), index_urls=index, no_binary=["ncnn"])
        if settings.get("no-index", "").lower() in ("1", "true", "yes", "on"):
            finder.sources.clear()
        else:
            for url in settings.get("extra-index-url", "").split():
                finder.add_index_url(url)
        client.auth = MultiDomainBasicAuth(prompting=False, index_urls=[source["url"] for source in finder.sources])
        for location in settings.get("find-links", "").split():
            finder.add_find_links(location)
        try:
            package = finder.find_best_match(f"ncnn=={NCNN_VERSION}").best
            if package is None:
                raise ToolError(f"pip's package index has no source archive of ncnn {NCNN_VERSION}")
            return client.get(package.link.normalized, follow_redirects=True).raise_for_status().content
        except httpx2.HTTPError as error:
            raise ToolError(f"NCNN's source cannot be downloaded from pip's package index: {error}") from error


def _pip_settings() -> dict[str, str]:
    listing = subprocess.run([sys.executable, "-m", "pip", "config", "list"], capture_output=True, text=True).stdout
    entries = [line.split("=", 1) for line in listing.splitlines() if "=" in line]
    return {
        key.removeprefix(section): ast.literal_eval(value)
        for section in ("global.", "install.", "download.", ":env:.")  # the later ones win
        for key, value in entries
        if key.startswith(section)
    }
