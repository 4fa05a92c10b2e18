"""What `run` leaves in an output folder besides the model."""

import shutil
from pathlib import Path

REPORT_JSON = "report.json"
REPORT_MARKDOWN = "report.md"
REPORT_HTML = "report.html"
REJECTED_FOLDER = "rejected"


def clear_run_results(folder: Path) -> None:
    """They would describe another model than the one about to be written."""
    for name in (REPORT_JSON, REPORT_MARKDOWN, REPORT_HTML):
        (folder / name).unlink(missing_ok=True)
    shutil.rmtree(folder / REJECTED_FOLDER, ignore_errors=True)
