from pathlib import Path
from typing import Any

from compress.exporting.folder import EXPORTED_FILES, publish, write_export
from compress.loaders import load_model
from compress.loaders.options import LoadOptions, ModelSource, source_paths
from compress.pipeline.outputs import clear_run_results
from compress.support.files import check_output_folder, output_folder


def export(model: ModelSource, output: str | Path, **options: Any) -> dict[str, Any]:
    """Write ONNX and NCNN FP16 files of the unchanged network, each checked against it."""
    folder, settings = Path(output), LoadOptions(**options)
    check_output_folder(folder, source_paths(model, settings))
    loaded = load_model(model, settings)
    with output_folder(folder) as scratch:
        written = write_export(loaded, scratch)
        size_mb = written.ncnn.size_mb
        clear_run_results(folder)
        publish(scratch, folder)
    return {
        "output": str(folder),
        "files": list(EXPORTED_FILES),
        "size_mb": size_mb,
        "onnx_error": written.onnx_error,
        "ncnn_error": written.ncnn_error,
    }
