from functools import partial
from pathlib import Path
from typing import Any

from compress.devices import LOCAL, open_device
from compress.errors import InputError
from compress.exporting.helpers import helpers_started
from compress.formats.exported import MANIFEST_FILE, METADATA_FILE
from compress.formats.manifest import read_manifest
from compress.loaders import load_model, model_label
from compress.loaders.ensembles import ensemble_file
from compress.loaders.options import LoadOptions, ModelSource, source_paths
from compress.pipeline.options import DEFAULT_MAX_DROP, check_max_drop, check_precision
from compress.pipeline.outputs import REJECTED_FOLDER, clear_run_results
from compress.support.files import check_output_folder, output_folder
from compress.support.progress import say

_LAYOUTS = ("raw", "ultralytics")


def export(
    model: ModelSource,
    output: str | Path,
    *,
    layout: str = "raw",
    precision: str = "fp16",
    data: str | Path | None = None,
    max_drop: float = DEFAULT_MAX_DROP,
    device: str = LOCAL,
    threads: int | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Write ONNX and NCNN FP16 files of the unchanged network, each checked against it.

    The "ultralytics" layout decodes boxes inside the graph, for apps written for Ultralytics' exports.
    With the precision "int8" or "auto", `data` calibrates and scores an INT8 NCNN file, and `device` times it.
    The result's `accepted` is then false if `max_drop` could not be met, and the folder holds the FP16 export.
    An ensemble's members are exported one by one, and their results are listed in `members`.
    """
    _check_options(layout, precision, data, max_drop, device)
    folder, settings = Path(output), LoadOptions(**options)
    if ensemble := ensemble_file(model):
        from compress.pipeline.members import run_members

        same: dict[str, Any] = {
            "precision": precision,
            "data": data,
            "max_drop": max_drop,
            "device": device,
            "threads": threads,
        }
        return run_members(ensemble, folder, partial(export, layout=layout, **same, **options))
    check_output_folder(folder, [*source_paths(model, settings), *([Path(data)] if data else [])])
    with helpers_started():
        # Imported only now, so that the helpers get ready while torch does.
        from compress.data import open_dataset
        from compress.exporting import ultralytics
        from compress.exporting.folder import exported_files, publish, write_export

        dataset = open_dataset(Path(data)) if data else None
        loaded = load_model(model, settings, dataset.classes if dataset else ())
        extras = [METADATA_FILE] if layout == "ultralytics" else []
        if extras:
            ultralytics.check_fits_ultralytics(loaded.spec, model_label(model))
        int8 = None
        if dataset:
            from compress.pipeline.int8_export import Int8Export

            int8 = Int8Export(loaded, model_label(model), dataset, max_drop, open_device(device, threads))
        with output_folder(folder) as scratch:
            write = ultralytics.write_ultralytics_export if extras else write_export
            written = write(loaded, scratch, forms=_chosen_forms(model))
            result = {
                "output": str(folder),
                "files": [*exported_files(scratch), *extras],
                "size_mb": written.ncnn.size_mb,
                "onnx_error": written.onnx_error,
                "ncnn_error": written.ncnn_error,
            }
            places = {folder: scratch}
            if int8:
                outcome = int8.choose(scratch, "auto" if precision == "auto" else "int8")
                result.update(outcome.facts, rejected=outcome.rejected and str(folder / REJECTED_FOLDER))
                places = {
                    folder: outcome.kept,
                    **({folder / REJECTED_FOLDER: outcome.rejected} if outcome.rejected else {}),
                }
            clear_run_results(folder)
            for target, source in places.items():
                publish(source, target)
                for name in extras:
                    (source / name).replace(target / name)
    for line in dataset.skipped.lines() if dataset else ():
        say(line)
    if extras and not folder.resolve().name.endswith(ultralytics.FOLDER_SUFFIX):
        say(f"Ultralytics opens a folder only if its name ends in {ultralytics.FOLDER_SUFFIX}; rename {folder} first.")
    return result


def _chosen_forms(model: ModelSource) -> tuple[str, ...]:
    """A run's folder keeps its speed when it is exported again."""
    if isinstance(model, str | Path) and (manifest := Path(model) / MANIFEST_FILE).is_file():
        return read_manifest(manifest).quick_forms
    return ()


def _check_options(layout: str, precision: str, data: str | Path | None, max_drop: float, device: str) -> None:
    if layout not in _LAYOUTS:
        raise InputError(f"--layout {layout}: expected {' or '.join(_LAYOUTS)}")
    check_precision(precision)
    check_max_drop(max_drop)
    if precision == "fp16" and (data or device != LOCAL):
        raise InputError("--data and --device apply to INT8; add --precision int8 or --precision auto")
    if precision != "fp16" and not data:
        raise InputError(f"--precision {precision}: needs --data, for pictures to calibrate on and to score")
