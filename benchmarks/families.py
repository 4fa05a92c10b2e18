"""Every family through info, export, eval, predict, bench and a short `run`. Takes about 15 minutes on two cores.

The budgets are a fraction of the default, so the table shows that each family goes through, not what it can reach.
"""

import multiprocessing
import tempfile
import time
import warnings
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnxruntime
import timm
import torch
import torchvision
from torch import nn

import compress
from benchmarks.commands import ASSETS, write_page
from compress.data import open_pictures
from compress.data.synthetic import sample_frame
from compress.example.leaves import CLASSES, write_leaves
from compress.report.efficiency import METRIC_NAMES, describe_environment, points
from compress.report.table import Table
from compress.runtimes import start_runtime
from compress.support.cores import allowed_cores, pin_to
from compress.tasks.preprocess import prepare
from tests import oracles
from tests.oracles.upstream import load_checkpoint

CHECKPOINTS, DATA = ASSETS / "checkpoints", ASSETS / "data"
RANDOM_YOLOS = ["yolov5-4.0", "yolov5-7.0-p6", "yolov5-6.0-ghost", "yolov3", "yolov7", "yolov7-tiny"]
RANDOM_YOLOS += ["yolov5u", "yolov8", "yolo11", "yolo26"]
TRAINED_BUDGET, RANDOM_BUDGET = "100s", "30s"


@dataclass
class Case:
    name: str
    model: object
    data: Path
    load_error: float
    options: dict = field(default_factory=dict)
    trained: bool = True
    labelled: bool = True
    images: Path | None = None


def load_error(source, reference, **options):
    """The largest absolute difference from the outputs of the model's own library."""
    model = compress.load(source, **options)
    pixels, _ = prepare(sample_frame(), model.spec)
    with torch.no_grad():
        expected = reference(pixels[None])
    ours = start_runtime(model, 1)(pixels)
    return max(float(np.abs(a - np.asarray(b)[0]).max()) for a, b in zip(ours, expected, strict=True))


def module_error(source, module, **options):
    return load_error(source, lambda batch: [module.eval()(torch.from_numpy(batch))], **options)


def checkpoint_cases(scratch):
    errors = {
        name: found.load_error() for name, found in oracles.run_checkpoints(CHECKPOINTS.glob("*.pt"), scratch).items()
    }

    def case(name, data, labelled=True, images=None, **options):
        return Case(
            name, CHECKPOINTS / name, DATA / data, errors[name], {"imgsz": 320, **options}, True, labelled, images
        )

    yield case("rice-yolov5n.pt", "rice-disease")
    for name in ("coco-yolov5n.pt", "coco-yolov5n-c3x.pt"):
        yield case(name, "coco-val", images=DATA / "coco-unlabelled", keep_classes="person")
    for name in ("ppe-yolov5n.pt", "plate-yolov8n-ghost.pt", "plate-yolov8n-dw.pt"):
        yield case(name, "coco-unlabelled", labelled=False)


def onnx_cases(scratch):
    path, options = CHECKPOINTS / "FastestDet.onnx", {"color": "bgr", "resize": "stretch"}
    session = onnxruntime.InferenceSession(path)
    error = load_error(path, lambda batch: session.run(None, {session.get_inputs()[0].name: batch}), **options)
    yield Case(path.name, path, DATA / "coco-unlabelled", error, options, labelled=False)

    upstream, path = load_checkpoint(CHECKPOINTS / "rice-yolov5n.pt").fuse(), scratch / "rice.onnx"
    upstream.model[-1].export = True
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(upstream, (torch.zeros(1, 3, 320, 320),), path, dynamo=False, opset_version=17)
    upstream.model[-1].export = False

    def raw_maps(batch):
        return [level.permute(0, 1, 4, 2, 3).flatten(1, 2) for level in upstream(torch.from_numpy(batch))[1]]

    yield Case("YOLOv5 ONNX with its decoding (rice)", path, DATA / "rice-disease", load_error(path, raw_maps))


def classifier_cases(scratch):
    pictures = DATA / "imagenette"
    for name in ("resnet18.a1_in1k", "mobilenetv3_small_100.lamb_in1k"):
        error = module_error(f"timm:{name}", timm.create_model(name, pretrained=True))
        classes = sorted(path.name for path in (pictures / "val").iterdir())
        yield Case(f"timm:{name}", f"timm:{name}", pictures, error, {"keep_classes": classes})
    torch.manual_seed(0)
    own = [nn.Conv2d(3, 32, 3, 2, 1), nn.BatchNorm2d(32), nn.SiLU(), nn.Conv2d(32, 96, 3, 2, 1), nn.BatchNorm2d(96)]
    modules = {
        "timm:tf_efficientnet_b0": timm.create_model("tf_efficientnet_b0", num_classes=10),
        "timm:ghostnet_100": timm.create_model("ghostnet_100", num_classes=10),
        "torchvision:mobilenet_v2": torchvision.models.mobilenet_v2(num_classes=10),
        "An nn.Module": nn.Sequential(*own, nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(96, 10)),
    }
    for number, (name, module) in enumerate(modules.items()):
        settle_batch_norm(module)
        source, options = module, {"imgsz": 96}
        if ":" in name:
            source, options["weights"] = name, scratch / f"weights{number}.pth"
            torch.save(module.state_dict(), options["weights"])
        yield Case(name, source, pictures, module_error(source, module, **options), options, trained=False)


def settle_batch_norm(module):
    """Without measured statistics, the signal dies out in a deep random network."""
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
            nn.init.constant_(layer.weight, 0.5)
            nn.init.constant_(layer.bias, 0.5)
    with torch.no_grad():
        module.train()(nn.functional.interpolate(torch.randn(8, 3, 12, 12), size=96))


def random_yolo_cases(scratch):
    leaves = write_leaves(scratch / "leaves", train=100, val=40)
    for name, found in oracles.save_families(RANDOM_YOLOS, scratch).items():
        yield Case(name, found.checkpoint, leaves, found.load_error(), {"imgsz": 192, "class_names": CLASSES}, False)


def measure(case):
    with tempfile.TemporaryDirectory() as scratch:
        stock, out = Path(scratch) / "stock", Path(scratch) / "out"
        compress.info(case.model, **case.options)
        started = time.perf_counter()
        exported = compress.export(case.model, stock, **case.options)
        export_seconds = time.perf_counter() - started
        budget = TRAINED_BUDGET if case.trained else RANDOM_BUDGET
        report = compress.run(
            case.model, case.data, out, images=case.images, budget=budget, speedup=1.5, **case.options
        )
        assert report["accepted"], report["verdict"]
        if case.labelled:
            compress.evaluate(out, case.data)
        compress.predict(out, open_pictures(case.data if case.data.is_dir() else case.data.parent).train[0].path)
        before, after = compress.bench([stock, out], seconds=0.3)["rows"]
    first, last = report["stages"][0]["accuracy"], report["stages"][-1]["accuracy"]
    metric = next(iter(first))
    against = "" if report["data"]["measured_against"] == "labels" or "agreement" in metric else " agreement"
    speedup = (before["latency_ms"] + before["decode_ms"]) / (after["latency_ms"] + after["decode_ms"])
    row = [
        case.name,
        "trained" if case.trained else "random",
        f"{case.load_error:.0e}",
        f"{exported['ncnn_error']:.0e}",
    ]
    row += [f"{export_seconds:.1f}", f"{speedup:.2f}", METRIC_NAMES[metric] + against]
    print(row, last, flush=True)
    return [*row, f"{points(first[metric])} to {points(last[metric])}"], report["environment"]


def take_a_core(cores):
    pin_to([cores.get()])
    torch.set_num_threads(1)


def main():
    processes = multiprocessing.get_context("spawn")
    cores = processes.Queue()
    for core in allowed_cores()[:2]:
        cores.put(core)
    with tempfile.TemporaryDirectory() as scratch, processes.Pool(2, take_a_core, (cores,)) as pool:
        makers = (checkpoint_cases, onnx_cases, classifier_cases, random_yolo_cases)
        pending = [pool.apply_async(measure, (case,)) for make in makers for case in make(Path(scratch))]
        rows, environments = zip(*(result.get() for result in pending), strict=True)
    headers = ["Model", "Weights", "Load error", "NCNN error", "Export s", "Speed-up", "Metric", "Before and after run"]
    notes = [
        "Load error: the largest absolute difference from the source library's outputs. "
        "NCNN error: relative L2 of the FP16 file against the loaded model. Export s: the Python call.",
        f"run had one core, the default recipe, no accuracy bound, and {TRAINED_BUDGET} for trained or {RANDOM_BUDGET} "
        "for random weights: a small part of the default's two cores and 14 minutes. Two models ran at a time.",
        "The COCO checkpoints are kept to person and the ImageNet ones to Imagenette's ten classes. The PPE and plate "
        "models have no data of their own here and saw COCO pictures. Agreement of random weights says little.",
        describe_environment(environments[0]),
    ]
    write_page("families", "Model families", {"": Table(headers, rows, notes, text_columns=2)})


if __name__ == "__main__":
    main()
