"""Making the models of a paper's rows, and measuring them, with the commands that a user would give."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from compress import zoo
from compress.data.classes import placeholder_names
from compress.data.dataset import Dataset
from compress.devices import LOCAL
from compress.errors import InputError
from compress.formats.ensemble import ENSEMBLE_FILE, EnsembleFile, MemberEntry, write_ensemble
from compress.loaders import load_model
from compress.loaders.options import LoadOptions
from compress.model.model import Model
from compress.model.spec import format_size
from compress.papers.ledger import Ledger, data_digest, files_digest
from compress.papers.plan import Absent, Compressed, Findings, Fused, Outcome, Paper, Row, Settings, Trained, sources_of
from compress.support.progress import say
from compress.training.recipe import TrainingRecipe, read_recipe
from compress.zoo.deployed import deployed

Command = Callable[..., Any]
_SCORES = ("precision", "recall", "f1", "map50", "map50_95", "per_class", "images")
_UNTRAINED = "that needs training, with --data"


@dataclass(frozen=True)
class Commands:
    """The API, which lies above this package."""

    train: Command
    export: Command
    run: Command
    evaluate: Command
    bench: Command


@dataclass(frozen=True)
class Bench:
    device: str
    threads: int | None
    seconds: float


class Study:
    def __init__(
        self, paper: Paper, settings: Settings, dataset: Dataset | None, commands: Commands, bench: Bench, output: Path
    ) -> None:
        self.paper, self.settings, self.commands, self.bench = paper, settings, commands, bench
        self.dataset, self.output, self.ledger = dataset, output, Ledger(output)
        self.classes = dataset.classes if dataset else placeholder_names(paper.classes)
        self.outcomes = {name: Outcome(row.label) for name, row in paper.rows.items()}
        self.made: list[str] = []

    def measure(self, chosen: Collection[str]) -> Findings:
        if self.dataset:
            self._hold_settings(self.dataset)
        for name, row in self.paper.rows.items():
            outcome = self.outcomes[name]
            outcome.gap = self._obstacle(row, name in chosen) or self._make(name, row)
            if outcome.gap is None:
                self.made.append(name)
                if self.dataset:
                    self._score(name)
                else:
                    outcome.gap = _UNTRAINED
        return Findings(self.settings, self.outcomes, self._time())

    def _hold_settings(self, dataset: Dataset) -> None:
        settings = self.settings
        self.ledger.hold_to(
            {
                "paper": self.paper.name,
                "--data": data_digest(dataset),
                "--width": settings.width,
                "--imgsz": settings.size and format_size(settings.size),
                "--epochs": settings.epochs,
                "--recipe": settings.recipe and read_recipe(settings.recipe).model_dump(),
                "--backbone": settings.backbone,
                "--seed": settings.seed,
            }
        )

    def _obstacle(self, row: Row, chosen: bool) -> str | None:
        if isinstance(row, Absent):
            return row.reason
        if not self.dataset and (isinstance(row, Compressed) or not row.timed):
            return _UNTRAINED
        if not chosen:
            return "--rows leaves it out"
        return next((self.outcomes[name].gap for name in sources_of(row) if name not in self.made), None)

    def _folder(self, name: str) -> Path:
        return self.output / ("models" if self.dataset else "untrained") / name

    def _digest(self, name: str) -> str:
        row = self.paper.rows[name]
        return files_digest(map(self._folder, row.members if isinstance(row, Fused) else [name]))

    def _make(self, name: str, row: Row) -> str | None:
        """Fill the row's output folder, or say why that cannot be done."""
        say(f"== {row.label}")
        if isinstance(row, Trained):
            self._make_network(name, row)
            return None
        first = self.outcomes[sources_of(row)[0]].figures
        self.outcomes[name].figures = {key: first[key] for key in ("input", "classes", "epochs") if key in first}
        if isinstance(row, Fused):
            members = [MemberEntry(model=f"../{member}") for member in row.members]
            write_ensemble(self._folder(name) / ENSEMBLE_FILE, EnsembleFile(members=members))
        elif isinstance(row, Compressed):
            try:
                self._compress(name, row)
            except InputError as error:  # the other rows took long to make, and are still worth printing
                return f"compress run refused it ({error})"
        return None

    def _make_network(self, name: str, row: Trained) -> None:
        settings, folder = self.settings, self._folder(name)
        size = settings.size or (row.side, row.side)
        architecture = row.architecture if self._backbone(row) else f"{row.architecture}@{settings.width:g}"
        figures = self.outcomes[name].figures = {"input": format_size(size), "classes": len(self.classes)}
        recipe = self._recipe(row) if self.dataset else None
        if recipe:
            figures["epochs"] = recipe.epochs

        def work() -> dict[str, Any]:
            model = zoo.build_model(architecture, self.classes, size, settings.seed)
            return self.commands.export(deployed(self._train(name, row, model, recipe) if recipe else model), folder)

        step = name if recipe else f"{name}.untrained"
        self.ledger.once(step, [architecture, figures, settings.seed], work, folder)

    def _backbone(self, row: Trained) -> str | None:
        """Its weights fit only the full width."""
        return self.settings.backbone if row.architecture == "cluster-rcnn" else None

    def _recipe(self, row: Trained) -> TrainingRecipe:
        recipe, changes = read_recipe(self.settings.recipe or row.recipe), dict(row.changes)
        if "fill_up" in changes:
            changes["augmentation"] = recipe.augmentation.model_copy(update={"fill_up": changes.pop("fill_up")})
        return read_recipe(recipe, epochs=self.settings.epochs, **changes)

    def _train(self, name: str, row: Trained, model: Model, recipe: TrainingRecipe) -> Model:
        result = self.commands.train(
            model,
            self.settings.data,
            self.output / "training" / name,
            recipe=recipe,
            start_from=self._backbone(row),
            seed=self.settings.seed,
        )
        return load_model(result["model"], LoadOptions())

    def _compress(self, name: str, row: Compressed) -> None:
        settings, bench, folder = self.settings, self.bench, self._folder(name)
        limits = {"budget": settings.budget, "max_drop": settings.max_drop, "seed": settings.seed}
        options = {**limits, "device": bench.device, "threads": bench.threads}

        def work() -> dict[str, Any]:
            report = self.commands.run(self._folder(row.source), settings.data, folder, **options)
            return {"accepted": report["accepted"]}

        accepted = self.ledger.once(name, [self._digest(row.source), options], work, folder)["accepted"]
        remark = f"--budget {settings.budget:g}s, --max-drop {settings.max_drop:g}."
        missed = " The bound was missed, so the row is wholly or partly the unchanged model."
        self.outcomes[name].remark = remark if accepted else remark + missed

    def _score(self, name: str) -> None:
        def evaluate(device: str = LOCAL) -> dict[str, Any]:
            data, threads = self.settings.data, self.bench.threads
            return self.commands.evaluate(self._folder(name), data, device=device, threads=threads)

        scores, figures = self.ledger.once(f"{name}.scores", self._digest(name), evaluate), self.outcomes[name].figures
        figures |= {key: scores[key] for key in _SCORES}
        if name in self.paper.scored_on_device:
            if self.bench.device != LOCAL:
                scores = evaluate(self.bench.device)  # not kept: `adb` may be another phone the next time
            figures |= {"device_precision": scores["precision"], "device_recall": scores["recall"]}

    def _time(self) -> dict[str, Any] | None:
        """All in one sitting and in turns, so that a machine's drift falls on every row alike."""
        timed, bench = [name for name in self.made if self.paper.rows[name].timed], self.bench
        if not timed:
            return None
        folders = [self._folder(name) for name in timed]
        result = self.commands.bench(folders, device=bench.device, threads=bench.threads, seconds=bench.seconds)
        for name, row in zip(timed, result["rows"], strict=True):
            self.outcomes[name].figures |= {**row, "fps": 1000 / row["latency_ms"]}
        return result["environment"]
