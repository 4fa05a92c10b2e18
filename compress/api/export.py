from pathlib import Path
from typing import Any

from compress.errors import InputError
from compress.exporting import ultralytics
from compress.exporting.folder import EXPORTED_FILES, publish, write_export
from compress.formats.exported import METADATA_FILE
from compress.loaders import load_model, model_label
from compress.loaders.options import LoadOptions, ModelSource, source_paths
from compress.pipeline.outputs import clear_run_results
from compress.support.files import check_output_folder, output_folder
from compress.support.progress import say

_WRITERS = {"raw": write_export, "ultralytics": ultralytics.write_ultralytics_export}


def export(model: ModelSource, output: str | Path, *, layout: str = "raw", **options: Any) -> dict[str, Any]:
    """Write ONNX and NCNN FP16 files of the unchanged network, each checked against it.

    The "ultralytics" layout decodes boxes inside the graph, for apps written for Ultralytics' exports.
    """
    if layout not in _WRITERS:
        raise InputError(f"--layout {layout}: expected {' or '.join(_WRITERS)}")
    folder, settings = Path(output), LoadOptions(**options)
    check_output_folder(folder, source_paths(model, settings))
    loaded = load_model(model, settings)
    extras = [METADATA_FILE] if layout == "ultralytics" else []
    if extras:
        ultralytics.check_fits_ultralytics(loaded.spec, model_label(model))
    with output_folder(folder) as scratch:
        written = _WRITERS[layout](loaded, scratch)
        size_mb = written.ncnn.size_mb
        clear_run_results(folder)
        publish(scratch, folder)
        for name in extras:
            (scratch / name).replace(folder / name)
    if extras and not folder.resolve().name.endswith(ultralytics.FOLDER_SUFFIX):
        say(f"Ultralytics opens a folder only if its name ends in {ultralytics.FOLDER_SUFFIX}; rename {folder} first.")
    return {
        "output": str(folder),
        "files": [*EXPORTED_FILES, *extras],
        "size_mb": size_mb,
        "onnx_error": written.onnx_error,
        "ncnn_error": written.ncnn_error,
    }
