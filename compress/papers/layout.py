"""Tables that put a published figure beside ours, with notes on how ours came about and why some are missing."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from compress.papers.plan import Findings
from compress.report.efficiency import describe_environment, points
from compress.report.table import Table


@dataclass(frozen=True)
class Column:
    header: str
    key: str  # of our figure
    style: str = ".1f"
    factor: float = 1  # an int leaves text as it is
    published: bool = True


def accuracy_column(header: str, key: str) -> Column:
    return Column(header, key, factor=100)


def side_by_side(
    findings: Findings,
    published: Mapping[str, Sequence[object]],
    columns: Sequence[Column],
    notes: Iterable[str],
    labels: Mapping[str, str] | None = None,
) -> Table:
    """`published` names the rows, each with a figure for every published column, or none if the paper lacks it."""
    headers = ["Model"]
    for column in columns:
        headers += [f"{column.header} (paper)", column.header] if column.published else [column.header]
    body = []
    for name, figures in published.items():
        outcome, theirs = findings.rows[name], iter(figures)
        cells = [(labels or {}).get(name, outcome.label)]
        for column in columns:
            if column.published:
                cells.append(f"{next(theirs)}" if figures else "")
            ours = outcome.figures.get(column.key)
            cells.append("" if ours is None else format(ours * column.factor, column.style))
        body.append(cells)
    needed = [column.key for column in columns]
    return Table(headers, body, [*notes, *row_notes(findings, published, needed)])


def by_class(findings: Findings, names: Sequence[str], published: Mapping[str, Mapping[str, float]]) -> Table:
    """AP at IoU 0.5, with a column for each model. `published` is by class, then by model."""
    ours: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for name in names:
        for label, metrics in findings.rows[name].figures.get("per_class", {}).items():
            ours[label][name] = metrics["map50"]
    means = {name: mean for name in names if (mean := findings.rows[name].figures.get("map50")) is not None}
    body = [
        ["ours", label, *(points(scores[name]) if name in scores else "" for name in names)]
        for label, scores in [*ours.items(), ("mean", means)]
    ]
    body += [["paper", label, *(f"{scores.get(name, '')}" for name in names)] for label, scores in published.items()]
    notes = [*accuracy_notes(findings), *row_notes(findings, names, ["map50"])]
    return Table(["Source", "Class", *(findings.rows[name].label for name in names)], body, notes, text_columns=2)


def row_notes(findings: Findings, names: Iterable[str], needed: Sequence[str]) -> list[str]:
    gaps, remarks = defaultdict(list), []
    for outcome in (findings.rows[name] for name in names):
        if outcome.gap and any(key not in outcome.figures for key in needed):
            gaps[outcome.gap].append(outcome.label)
        if outcome.remark:
            remarks.append(f"{outcome.label}: {outcome.remark}")
        if {"latency_ms", "fps"} & {*needed} and not outcome.figures.get("steady", True):
            remarks.append(f"{outcome.label}: its latency did not hold steady, so that figure is inconclusive.")
    return [*(f"Not measured, as {gap}: {'; '.join(labels)}." for gap, labels in gaps.items()), *remarks]


def model_note(findings: Findings) -> str:
    settings = findings.settings
    measured = [outcome.figures for outcome in findings.rows.values() if "input" in outcome.figures]
    inputs = sorted({figures["input"] for figures in measured})
    note = f"Ours: width {settings.width:g}"
    if not measured:
        return f"{note}."
    note += f", input {' or '.join(inputs)}, {measured[0]['classes']} classes"
    if settings.data is None:
        return f"{note}, untrained."
    epochs = " or ".join(sorted({str(figures["epochs"]) for figures in measured if "epochs" in figures}))
    recipe = f"the recipe {settings.recipe}" if settings.recipe else "the paper's recipe"
    start = f", but Cluster-RCNN at full width from {settings.backbone}" if settings.backbone else ""
    return f"{note}, {epochs} epochs of {recipe}, seed {settings.seed}, from random weights{start}."


def accuracy_notes(findings: Findings) -> list[str]:
    counts = [outcome.figures["images"] for outcome in findings.rows.values() if "images" in outcome.figures]
    if not counts:
        return [model_note(findings)]
    return [
        model_note(findings),
        f"Accuracy is in points. Ours is that of the NCNN files, on {counts[0]} validation pictures of "
        f"{findings.settings.data}. The paper's is on its own data, so compare rows, not columns.",
    ]


def timing_notes(findings: Findings) -> list[str]:
    return [describe_environment(findings.environment)] if findings.environment else []
