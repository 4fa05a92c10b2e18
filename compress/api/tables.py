import json
import math
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

import compress
from compress import zoo
from compress.data import open_dataset
from compress.data.dataset import Boxes, Dataset
from compress.devices import LOCAL, open_device
from compress.errors import InputError
from compress.model.spec import parse_size
from compress.papers.ensemble import ENSEMBLE
from compress.papers.plan import Settings
from compress.papers.rendering import tables_of, write_documents
from compress.papers.rice import RICE
from compress.papers.study import Bench, Commands, Study
from compress.report.html import write_tables_page
from compress.support.budget import parse_duration
from compress.support.files import output_folder, write_text
from compress.training.recipe import read_recipe
from compress.zoo.yolo import YOLO_SPEC

_PAPERS = {paper.name: paper for paper in (RICE, ENSEMBLE)}


def tables(
    paper: str,
    data: str | Path | None = None,
    output: str | Path | None = None,
    *,
    width: float = 1.0,
    imgsz: int | str | None = None,
    epochs: int | None = None,
    recipe: str | Path | None = None,
    backbone: str | Path | None = None,
    rows: str | Sequence[str] | None = None,
    budget: str | float = "20m",
    max_drop: float | None = None,
    seed: int = 0,
    device: str = LOCAL,
    threads: int | None = None,
    seconds: float = 2.0,
    html: str | Path | None = None,
) -> dict[str, Any]:
    """Recreate the tables of the paper "rice" or "ensemble": of efficiency, and with `data` of accuracy too.

    The result's `tables` hold the printed cells, and its `rows` each model's figures, unrounded.
    """
    if paper not in _PAPERS:
        raise InputError(f"{paper}: no such paper; expected {' or '.join(_PAPERS)}")
    plan = _PAPERS[paper]
    settings = Settings(
        data=None if data is None else str(data),
        width=width,
        size=None if imgsz is None else parse_size(imgsz),
        epochs=epochs,
        recipe=None if recipe is None else str(recipe),
        backbone=None if backbone is None else str(backbone),
        seed=seed,
        budget=parse_duration(budget),
        max_drop=plan.max_drop if max_drop is None else max_drop,
    )
    _check(settings, output, seconds, html)
    if backbone and plan is not ENSEMBLE:
        raise InputError(f"--backbone {backbone}: is for Cluster-RCNN, which only the ensemble paper has")
    chosen = plan.choose(rows)
    open_device(device, threads)  # a missing phone must not show only after hours of training
    dataset = None if data is None else _open_detection_data(Path(data))
    if dataset and settings.backbone:
        compress.load(settings.backbone)
    commands = Commands(compress.train, compress.export, compress.run, compress.evaluate, compress.bench)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()) if output is None else output)
        stack.enter_context(output_folder(folder, [Path(path) for path in (data, recipe, backbone) if path]))
        findings = Study(plan, settings, dataset, commands, Bench(device, threads, seconds), folder).measure(chosen)
        result = {
            "format": "compress-tables",
            "version": 1,
            "paper": plan.title,
            "settings": asdict(settings),
            "environment": findings.environment,
            "rows": {name: asdict(outcome) for name, outcome in findings.rows.items()},
            "tables": {title: asdict(table) for title, table in plan.tables(findings).items()},
        }
        write_documents(result, folder)
        write_text(folder / "tables.json", json.dumps(result, indent=2) + "\n")
    if html is not None:
        write_tables_page(html, plan.title, tables_of(result))
    return result


def _check(settings: Settings, output: str | Path | None, seconds: float, html: str | Path | None) -> None:
    if not zoo.MIN_WIDTH <= settings.width <= zoo.MAX_WIDTH:
        raise InputError(f"--width {settings.width}: must be from {zoo.MIN_WIDTH:g} to {zoo.MAX_WIDTH:g}")
    for option, value in (("--seconds", seconds), ("--max-drop", settings.max_drop), ("--seed", settings.seed)):
        if not 0 <= value < math.inf:
            raise InputError(f"{option} {value}: must be zero or more")
    YOLO_SPEC.resized(settings.size, "the papers' models")
    if html is not None and (Path(html).suffix.lower() not in (".html", ".htm") or Path(html).is_dir()):
        raise InputError(f"--html {html}: expected the name of an .html file")
    if settings.data is None:
        if settings.epochs or settings.recipe or settings.backbone:
            raise InputError("--epochs, --recipe and --backbone apply to training; add --data")
    elif output is None:
        raise InputError("--data trains the models, which need a folder to stay in; add -o DIR")
    else:
        read_recipe(settings.recipe, epochs=settings.epochs)


def _open_detection_data(path: Path) -> Dataset:
    dataset = open_dataset(path)
    if not dataset.labelled or not isinstance(dataset.train[0].truth, Boxes):
        raise InputError(f"{path}: is not labelled with boxes, and both papers are about detectors")
    if not dataset.val:
        raise InputError(f"{path}: has no validation split, so models would be scored on what they learnt; add one")
    return dataset
