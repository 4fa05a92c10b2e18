"""Accuracy, size and latency of `export --precision int8` and `auto`, beside the FP16 export.

python -m benchmarks.int8 [--device adb] [--threads N]
"""

import argparse
import tempfile
import time
from pathlib import Path

import compress
from benchmarks.commands import ASSETS, write_page
from compress.devices import open_device
from compress.formats.exported import PARAM_FILE
from compress.loaders.ncnn_files import open_ncnn
from compress.report.efficiency import METRIC_NAMES
from compress.report.table import Table

CASES = {
    "Rice YOLOv5n, 320 px": (ASSETS / "checkpoints/rice-yolov5n.pt", "rice-disease/data.yaml", {"imgsz": 320}),
    "ResNet-18, ten classes": ("timm:resnet18.a1_in1k", "imagenette", {"keep_classes": "data"}),
}
SECONDS = 3.0


def compare(source: object, data: Path, options: dict[str, object], device: str, threads: int) -> Table:
    with tempfile.TemporaryDirectory() as name:
        scratch, results, seconds = Path(name), {}, {}
        for precision in ("int8", "auto"):
            started = time.perf_counter()
            results[precision] = compress.export(
                source, scratch / precision, precision=precision, data=data, device=device, threads=threads, **options
            )
            seconds[precision] = f"{time.perf_counter() - started:.0f}"
        lossless = compress.export(scratch / "int8", scratch / "fp16")
        results = {"fp16": {**lossless, "note": "", "accuracy": results["int8"]["original_accuracy"]}, **results}
        machine = open_device(device, threads)
        timings = machine.measure([open_ncnn(scratch / key / PARAM_FILE, None) for key in results], SECONDS)
    rows = [
        [
            key,
            result["note"],
            *(f"{100 * score:.1f}" for score in result["accuracy"].values()),
            f"{result['size_mb']:.2f}",
            f"{timing.latency_ms:.2f}",
            f"{timing.speedup_over(timings[0]):.2f}x",
            seconds.get(key, ""),
        ]
        for (key, result), timing in zip(results.items(), timings, strict=True)
    ]
    metrics = [METRIC_NAMES[key] for key in results["int8"]["accuracy"]]
    note = f"{machine.environment()['cpu']}, threads: {threads}. The first row's accuracy is the checkpoint's."
    return Table(["Precision", "Result", *metrics, "MB", "Latency ms", "Speed-up", "Export s"], rows, [note])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="local")
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    tables = {
        title: compare(source, ASSETS / "data" / data, options, arguments.device, arguments.threads)
        for title, (source, data, options) in CASES.items()
    }
    write_page("int8", "INT8 beside FP16", tables)


if __name__ == "__main__":
    main()
