import csv

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

import compress
from compress.report.charts import class_charts
from compress.tasks.base import Accuracy


def read_csv(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_eval_draws_its_plots_and_writes_its_table_without_torch(cli, leaf_export, leaves, blocking, tmp_path):
    options = "--plots", "plots", "--csv", "ap.csv", "--json"
    result = cli("eval", leaf_export, "--data", leaves, *options, env=blocking("torch"))
    pictures = [Image.open(tmp_path / path) for path in result["plots"]]
    assert sorted(path.name for path in (tmp_path / "plots").iterdir()) == ["ap-by-class.png", "pr-curves.png"]
    assert [(picture.format, picture.width) for picture in pictures] == [("PNG", 1012)] * 2
    rows = read_csv(tmp_path / "ap.csv")
    assert [row["Class"] for row in rows] == [*result["per_class"], "all"]
    assert float(rows[-1]["mAP50-95"]) == pytest.approx(100 * result["map50_95"], abs=0.05)


def test_the_plain_commands_do_not_load_what_draws(cli, leaf_export, leaves, blocking):
    env, pictures = blocking("matplotlib", "jinja2"), leaves.parent / "images" / "val"
    assert "plots" not in cli("eval", leaf_export, "--data", leaves, "--json", env=env)
    assert "heatmap" not in cli("predict", leaf_export, next(pictures.iterdir()), "--json", env=env)[0]


def test_plots_stay_out_of_the_data(leaf_export, leaves):
    for folder, cause in ((leaves.parent / "images" / "val" / "plots", "inside the data"), (leaves, "is a file")):
        with pytest.raises(compress.InputError, match=cause):
            compress.evaluate(leaf_export, leaves, plots=folder)


def test_of_many_classes_the_bars_show_the_weakest_or_those_that_lost_most():
    def bars(**scores):
        per_class = {model: {f"c{i}": {"top1": x} for i, x in enumerate(values)} for model, values in scores.items()}
        axes = Figure().add_subplot()
        class_charts({model: Accuracy({}, own) for model, own in per_class.items()}, 2)["top1-by-class"](axes)
        return [label.get_text() for label in axes.get_yticklabels()], [bar.get_width() for bar in axes.patches]

    assert bars(only=[0.5, 0.25, 1, 0]) == (["c1", "c3"], [25, 0])
    assert bars(old=[1, 0.25, 1, 0], new=[0.5, 0.25, 0.75, 0]) == (["c2", "c0"], [100, 100, 75, 50])


def test_the_legend_names_every_curve():
    curves = {"_hidden": np.linspace(1, 0, 101), "spot": np.ones(101)}
    accuracy = Accuracy({"map50": 0.75}, {name: {"map50": curve.mean()} for name, curve in curves.items()}, curves)
    figure = Figure()
    class_charts({"": accuracy}, 9)["pr-curves"](figure.add_subplot())
    assert [text.get_text() for text in figure.legends[0].texts] == ["_hidden 50.0", "spot 100.0", "All classes 75.0"]
    assert figure.axes[0].lines[-1].get_ydata()[-1] == 0.5


def test_bench_writes_its_page_and_table_without_torch(cli, colour_model, blocking, tmp_path, read_page):
    name = colour_model("=a&amp;").path.name
    options = "--seconds", "0.02", "--threads", "1", "--profile", "--html", "b.html", "--csv", "b.csv", "--json"
    [row] = cli("bench", name, *options, env=blocking("torch"))["rows"]
    [written] = read_csv(tmp_path / "b.csv")
    assert (written["Model"], int(written["Params"])) == (f"'{name}", 9)
    page = read_page((tmp_path / "b.html").read_text("utf-8"))
    assert name in page.text and f"{row['latency_ms']:.2f}" in page.text and "Slowest layers" in page.text


def test_a_report_never_replaces_a_model(cli, colour_model):
    old, new = colour_model("old"), colour_model("new")
    contents = [path.read_bytes() for path in (*old.files, *new.files)]
    assert "old.param" in cli("bench", "--html", "old.param", "new.param", status=2).stderr
    with pytest.raises(compress.InputError, match=r"new\.bin"):
        compress.check(new.path, maximum={"params": 1}, csv=new.files[1])
    assert [path.read_bytes() for path in (*old.files, *new.files)] == contents


def test_a_failed_check_writes_its_page_and_table(cli, colour_model, tmp_path):
    options = "--max", "params=1", "--threads", "1", "--html", "gate.html", "--csv", "gate.csv"
    cli("check", colour_model("a").path, *options, status=1)
    html = (tmp_path / "gate.html").read_text("utf-8")
    assert "Failed: Params." in html and html.count('<tr class="bad">') == 1
    assert [row["Figure"] for row in read_csv(tmp_path / "gate.csv") if row["Result"] == "MISSED"] == ["Params"]
