import click

import compress
from compress.cli.shared import PATH, json_option, show


@click.command("data", epilog="Example: compress data data.yaml")
@click.argument("data", type=PATH)
@json_option
def command(data: str, as_json: bool) -> None:
    """Audit a data set: classes, box sizes, bad files and near-duplicates.

    DATA is a YOLO data file, a COCO JSON file, or a folder: YOLO, COCO, Pascal VOC, class folders or plain pictures.
    """
    from compress.report.audit import audit_table

    show(compress.audit(data), as_json, lambda result: audit_table(result).text())
