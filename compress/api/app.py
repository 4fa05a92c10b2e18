import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from compress.errors import InputError
from compress.loaders.options import LoadOptions, ModelSource, as_sources, source_paths
from compress.support.files import output_folder
from compress.webapp import DEFAULT_PORT
from compress.webapp.networks import load_networks
from compress.webapp.phone import find_phone, opened_on
from compress.webapp.runtime import fetch_runtime
from compress.webapp.server import address, serving
from compress.webapp.site import check_app_folder, publish_site, write_site


def app(
    models: ModelSource | Iterable[ModelSource],
    output: str | Path,
    *,
    name: str | None = None,
    serve: bool = False,
    device: str | None = None,
    port: int = DEFAULT_PORT,
    ready: Callable[[dict[str, Any]], object] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Write an installable web app that runs the models offline, in a phone's browser.

    With `serve` or `device` the call lasts until Ctrl+C. `ready` gets the result as soon as the app can be used.
    """
    folder, sources, settings = Path(output), as_sources(models), LoadOptions(**options)
    if not sources:
        raise InputError("an app needs at least one model")
    if not 0 <= port <= 65535:
        raise InputError(f"--port {port}: must be between 0 and 65535")
    check_app_folder(folder, [path for source in sources for path in source_paths(source, settings)])
    phone = None if device is None else find_phone(device)
    with ExitStack() as stack:
        # A phone's port is its own, so for a phone alone any port of this machine will do.
        local_port = stack.enter_context(serving(folder, port if serve else 0)) if serve or phone else None
        networks, runtime = load_networks(sources, settings), fetch_runtime()
        with output_folder(folder) as scratch:
            site = write_site(scratch, (name or "").strip() or folder.resolve().name, networks, runtime)
            publish_site(scratch, folder)
        result = {"output": str(folder), **site, "url": None, "phone_url": None}
        if local_port and serve:
            result["url"] = address(local_port)
        if local_port and phone:
            result["phone_url"] = stack.enter_context(opened_on(phone, port or local_port, local_port))
        if ready:
            ready(result)
        with suppress(KeyboardInterrupt):
            while local_port:
                time.sleep(1)
    return result
