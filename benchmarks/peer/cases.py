"""The two models, each with its own library's loss and augmentation."""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import torch
from torch.utils.data import DataLoader
from torchvision import transforms

import compress
from benchmarks.commands import ASSETS
from benchmarks.memory import label_rows
from benchmarks.peer.settings import Settings
from benchmarks.stock import resnet18_kept_to, stock_export, yolov5_with_decoding
from compress.data import open_dataset
from compress.data.images import read_image
from compress.formats.ncnn_param import read_param
from tests.oracles.upstream import load_checkpoint


class Rice:
    """rice-yolov5n.pt at 320 px"""

    defaults = Settings("taylor", "mean", "adamw", rate=3e-4, rounds=6, batch=8)
    metrics = ("map50", "map50_95")
    side = 320

    def __init__(self):
        checkpoint = ASSETS / "checkpoints/rice-yolov5n.pt"
        self.dataset = open_dataset(ASSETS / "data/rice-disease/data.yaml")
        self.spec = compress.load(checkpoint, imgsz=self.side).spec
        self.original = load_checkpoint(checkpoint)

        from yolov5.utils.loss import ComputeLoss  # after load_checkpoint, which keeps the package offline

        self._loss = ComputeLoss(self.original)

    def head(self, module):
        return module.model[-1]

    def loader(self, samples):
        """Mosaics and the rest, with the settings that the checkpoint was trained with."""
        from yolov5.utils.dataloaders import LoadImagesAndLabels

        # The package writes beside the labels and repairs pictures in place, so it gets copies.
        with tempfile.TemporaryDirectory() as scratch:
            images, labels = Path(scratch, "images"), Path(scratch, "labels")
            images.mkdir()
            labels.mkdir()
            for number, sample in enumerate(samples):
                shutil.copyfile(sample.path, images / f"{number}{sample.path.suffix}")
                (labels / f"{number}.txt").write_text(label_rows(sample))
            pictures = LoadImagesAndLabels(
                images, self.side, augment=True, hyp=self.original.hyp, cache_images="ram", workers=0
            )
        return DataLoader(pictures, self.defaults.batch, shuffle=True, drop_last=True, collate_fn=pictures.collate_fn)

    def loss(self, outputs, targets):
        return self._loss([level.float() for level in outputs], targets)[0]

    def raw_outputs(self, outputs):
        return [level[0].permute(0, 3, 1, 2).flatten(0, 1) for level in outputs[1]]

    def export(self, module, folder):
        """The NCNN model, read at the head's convolutions, which is where the evaluator's decoding begins."""
        torch.save({"model": module}, folder.with_suffix(".pt"))
        exported = stock_export(yolov5_with_decoding(folder.with_suffix(".pt")), self.side, folder)
        layers = read_param(exported.path)
        reshaped = {layer.inputs[0] for layer in layers if layer.type == "Reshape"}
        maps = [layer.outputs[0] for layer in layers if layer.type == "Convolution" and layer.outputs[0] in reshaped]
        return replace(exported, spec=self.spec, outputs=tuple(maps))


class Resnet18:
    """timm's ResNet-18, kept to Imagenette's ten classes"""

    defaults = Settings("taylor", "mean", "adamw", rate=1e-4, rounds=6, batch=8)
    metrics = ("top1",)
    side = 224

    def __init__(self):
        self.dataset = open_dataset(ASSETS / "data/imagenette")
        self.spec = compress.load("timm:resnet18.a1_in1k").spec.model_copy(update={"classes": self.dataset.classes})
        self.original = resnet18_kept_to(self.dataset.classes)

    def head(self, module):
        return module.fc

    def loader(self, samples):
        augment = transforms.Compose(
            [
                transforms.RandomResizedCrop(self.side, scale=(0.35, 1)),
                transforms.RandomHorizontalFlip(),
                transforms.TrivialAugmentWide(),
                transforms.PILToTensor(),
            ]
        )

        def collate(batch):
            images, labels = zip(*batch, strict=True)
            return torch.stack([augment(image) for image in images]), torch.tensor(labels)

        pictures = [(read_image(sample.path), sample.truth) for sample in samples]
        return DataLoader(pictures, self.defaults.batch, shuffle=True, drop_last=True, collate_fn=collate)

    def loss(self, outputs, targets):
        return torch.nn.functional.cross_entropy(outputs.float(), targets, label_smoothing=0.1)

    def raw_outputs(self, outputs):
        return [outputs[0]]

    def export(self, module, folder):
        return replace(stock_export(module, self.side, folder), spec=self.spec)


CASES = {"rice": Rice, "resnet18": Resnet18}
