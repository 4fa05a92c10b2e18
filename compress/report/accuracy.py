"""Accuracy overall and by class."""

from collections.abc import Mapping
from typing import Any

from compress.report.efficiency import METRIC_NAMES, points
from compress.report.table import Table


def accuracy_table(result: Mapping[str, Any]) -> Table:
    keys = [key for key in METRIC_NAMES if key in result]
    rows = [
        [name, *(points(values[key]) if key in values else "" for key in keys)]
        for name, values in [*result["per_class"].items(), ("all", result)]
    ]
    return Table(["Class", *(METRIC_NAMES[key] for key in keys)], rows, [f"In points, on {result['images']} pictures."])
