"""Our one folder on the phone. Files are named by their content, so a user's names never reach its shell."""

import re
import secrets
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from compress.devices.adb import Adb
from compress.errors import ToolError
from compress.support.files import file_digest
from compress.support.progress import say

FOLDER = "/data/local/tmp/compress"
_DAYS_KEPT = 7


def place_files(adb: Adb, files: Sequence[Path]) -> list[str]:
    """Each file's path on the phone. Only those that are not there yet are copied."""
    places = [f"{FOLDER}/{file_digest(file)[:32]}" for file in files]
    wanted = " ".join(places)
    try:
        listing = adb.shell(
            f"mkdir -p {FOLDER} || exit; touch -c {wanted}; "
            f"find {FOLDER} -type f -mtime +{_DAYS_KEPT} -delete; wc -c {wanted}; true"
        )
        sizes = {place: int(size) for size, place in re.findall(r"^\s*(\d+) (\S+)\s*$", listing, re.MULTILINE)}
        for place, file in dict(zip(places, files, strict=True)).items():
            if sizes.get(place) != file.stat().st_size:
                _copy(adb, file, place)
    except ToolError as error:
        if "No space left" in str(error):
            raise ToolError(f"{adb.label}: its storage is full; free some, or empty {FOLDER} on it") from error
        raise
    return places


def _copy(adb: Adb, file: Path, place: str) -> None:
    say(f"Copying {file.name} to {adb.label}")
    partial = f"{FOLDER}/partial-{secrets.token_hex(8)}"
    try:
        adb.push(file, partial)
    except ToolError:
        with suppress(ToolError):
            adb.shell(f"rm -f {partial}")
        raise
    # adb keeps the source's date, which could make the file look unused.
    adb.shell(f"chmod 755 {partial} && touch {partial} && mv {partial} {place}")
