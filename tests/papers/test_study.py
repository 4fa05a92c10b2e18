"""Every row of both papers, with stand-ins for the commands, whose figures are known."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from compress import zoo
from compress.data import open_dataset
from compress.errors import InputError
from compress.formats.ensemble import ENSEMBLE_FILE, read_ensemble
from compress.papers.ensemble import ENSEMBLE
from compress.papers.plan import Settings
from compress.papers.rice import RICE
from compress.papers.study import Bench, Commands, Study

ENVIRONMENT = {"device": "local", "cpu": "a test", "threads": 1}
# row: (mAP50, latency)
FIGURES = {
    "yolov5s": (0.50, 40),
    "yolov5s-ghost": (0.47, 30),
    "yolov7-tiny": (0.40, 35),
    "yolov7-tiny-cbam": (0.42, 36),
    "compressed": (0.495, 10),
    "inc-yolo": (0.50, 50),
    "cluster-rcnn": (0.60, 75),
    "ensemble": (0.55, 125),
    "pruned": (0.52, 60),
    "both": (0.70, 1),
}


class StandIns:
    def __init__(self):
        self.calls, self.recipes, self.interrupt_at, self.accepted = [], {}, None, True

    def train(self, model, data, output, recipe, start_from, seed):
        if output.name == self.interrupt_at:
            raise KeyboardInterrupt
        self.calls.append(("train", output.name))
        self.recipes[output.name] = recipe
        return {"model": output}

    def export(self, model, output):
        output.mkdir(parents=True, exist_ok=True)
        (output / "model.ncnn.bin").write_text(str(len(self.calls)))

    def run(self, model, data, output, **options):
        self.calls.append(("run", output.name))
        self.export(model, output)
        return {"accepted": self.accepted}

    def evaluate(self, model, data, device, threads):
        self.calls.append(("evaluate", model.name))
        score = FIGURES.get(model.name, (0.3,))[0] - 0.1 * (device != "local")
        weak, strong = ("blight", "spot") if model.name != "both" else ("spot", "blight")
        per_class = {strong: {"map50": score + 0.1}, weak: {"map50": score - 0.1}}
        metrics = dict.fromkeys(("precision", "recall", "f1", "map50"), score)
        return {**metrics, "map50_95": score / 2, "per_class": per_class, "images": 20}

    def bench(self, models, **options):
        latencies = [FIGURES.get(model.name, (0, 20))[1] for model in models]
        fixed = {"decode_ms": 0, "end_to_end_ms": 1, "params": 2**20, "size_mb": 2.0, "cpu_percent": 99, "ram_mb": 9}
        return {"environment": ENVIRONMENT, "rows": [{**fixed, "latency_ms": ms, "gflops": ms} for ms in latencies]}


@pytest.fixture
def stand_ins(monkeypatch):
    model = zoo.build_model("yolov5s@0.01", ["spot"], (32, 32))
    monkeypatch.setattr(zoo, "build_model", lambda *_: model)
    monkeypatch.setattr("compress.papers.study.load_model", lambda *_: model)
    return StandIns()


@pytest.fixture
def tables(stand_ins, leaves, tmp_path):
    def make(paper, rows=None, device="local", **changes):
        settings = replace(Settings(str(leaves), 0.25, (64, 64), 3, None, None, 0, 60.0, 1.0), **changes)
        commands = Commands(stand_ins.train, stand_ins.export, stand_ins.run, stand_ins.evaluate, stand_ins.bench)
        dataset = settings.data and open_dataset(Path(settings.data))
        study = Study(paper, settings, dataset, commands, Bench(device, 1, 0.1), tmp_path / "out")
        return {title.partition(".")[0]: t for title, t in paper.tables(study.measure(paper.choose(rows))).items()}

    return make


def row(table, label):
    return next(list(cells[1:]) for cells in table.rows if cells[0] == label)


def test_the_rice_tables_put_each_figure_beside_the_papers(tables, stand_ins):
    made = tables(RICE, device="adb")
    assert row(made["Table 3"], "Improved YOLOv5s")[6:] == ["96.1", "47.0", "64.8", "23.5"]
    assert row(made["Table 3"], "YOLOv5s after compress run")[6:8] == ["", "49.5"]
    assert ["ours", "blight", "40.0", "30.0", "37.0", "32.0", "39.5"] in made["Table 5"].rows
    assert row(made["Table 6"], "Improved YOLOv5s")[:6] == ["92.5", "37.0", "93.9", "37.0", "374", "30.0"]
    assert row(made["Table 7"], "Improved YOLOv5s")[:3] == ["14.3", "4.0", "1.9"]
    assert [cells[1] for cells in made["Claims"].rows] == ["no", "yes", "yes"]
    assert [name for name, recipe in stand_ins.recipes.items() if recipe.box_loss == "siou"] == ["yolov7-tiny-cbam"]
    assert {recipe.epochs for recipe in stand_ins.recipes.values()} == {3}


def test_the_ensemble_tables_follow_the_baselines_weakest_class(tables, stand_ins, tmp_path):
    made = tables(ENSEMBLE)
    assert row(made["Table 1"], "Model Ensemble")[6:] == ["85.0", "55.0", "23", "8.0"]
    assert row(made["Table 1"], "RefineDet")[1::2] == [""] * 5
    assert "Not measured, as the zoo does not have it: RefineDet; EfficientDet." in made["Table 1"].notes
    assert row(made["Table 7"], "Baseline") == ["69.6", "45.0", "85.0", "55.0"]
    assert row(made["Table 7"], "Both") == ["81.4", "80.0", "85.2", "70.0"]
    assert [cells[1] for cells in made["Claims"].rows] == ["yes", "no", "no", "yes"]

    def members(name):
        listed = read_ensemble(tmp_path / "out" / "models" / name / ENSEMBLE_FILE)
        recipes = [stand_ins.recipes[Path(member.model).name] for member in listed.members]
        return [(recipe.anchors, recipe.augmentation.fill_up) for recipe in recipes]

    assert members("ensemble") == [("keep", 0), ("cluster", 0)]
    assert members("anchors") == [("cluster", 0), ("cluster", 0)]
    assert members("augmentation") == [("keep", 1), ("cluster", 1)]
    assert members("both") == [("cluster", 1), ("cluster", 1)]


def test_untrained_models_take_the_papers_sizes(tables, stand_ins):
    [table] = tables(ENSEMBLE, data=None, size=None).values()
    assert [cells[1] == cells[2] for cells in table.rows if cells[-1]] == [True] * 8
    assert not stand_ins.calls


def test_it_resumes_and_redoes_only_what_changed(tables, stand_ins, tmp_path):
    def steps(**changes):
        stand_ins.calls.clear()
        tables(RICE, "yolov7-tiny, compressed", **changes)
        return [f"{command} {name}" for command, name in stand_ins.calls]

    stand_ins.interrupt_at = "yolov7-tiny"
    with pytest.raises(KeyboardInterrupt):
        steps()
    stand_ins.interrupt_at = None
    assert steps() == ["train yolov7-tiny", "evaluate yolov7-tiny", "run compressed", "evaluate compressed"]
    assert steps() == []
    assert steps(budget=120.0) == ["run compressed", "evaluate compressed"]
    shutil.rmtree(tmp_path / "out" / "models" / "yolov7-tiny")
    assert steps(budget=120.0)[0] == "train yolov7-tiny"
    with pytest.raises(InputError, match="another --width, --epochs"):
        steps(width=0.5, epochs=4)
    assert steps(budget=120.0) == []


def test_a_missed_bound_and_models_that_learnt_nothing_are_said(tables, stand_ins, monkeypatch):
    stand_ins.accepted = False
    monkeypatch.setitem(FIGURES, "yolov5s", (0.0, 40))
    claims = tables(RICE, "compressed yolov5s-ghost")["Claims"]
    assert [cells[1] for cells in claims.rows[:2]] == ["undecided", ""]
    assert any("The bound was missed" in note for note in claims.notes)
    assert "Not measured, as --rows leaves it out: Improved YOLOv7-tiny; YOLOv7-tiny." in claims.notes
