"""A check's findings: a table for the terminal, Markdown for a pull request, and JUnit XML."""

from collections.abc import Mapping
from typing import Any
from xml.etree import ElementTree

from compress.report.efficiency import COLUMNS, METRIC_NAMES, describe_environment, points
from compress.report.table import Table, escape_markdown, printable

Finding = Mapping[str, Any]


def gate_table(result: Mapping[str, Any]) -> Table:
    findings, environment = result["findings"], result["environment"]
    rows = [
        [
            metric_name(finding["metric"]),
            finding["status"].upper() if finding["failed"] else finding["status"],
            finding["against"] or "",
            *(_figure(finding, key) for key in ("reference", "value")),
            _change(finding, finding["change"]),
            _change(finding, finding["tolerance"], allowed=True),
        ]
        for finding in findings
    ]
    names_by_note: dict[str, list[str]] = {}
    for finding in findings:
        if finding["note"]:
            names_by_note.setdefault(finding["note"], []).append(metric_name(finding["metric"]))
    notes = [f"{', '.join(names)}: {note}." for note, names in names_by_note.items()]
    headers = ["Figure", "Result", "Against", "Reference", "Now", "Change", "Allowed"]
    return Table(headers, rows, [*notes, describe_environment(environment)], text_columns=3)


def gate_markdown(result: Mapping[str, Any]) -> str:
    title = f"### compress check: {escape_markdown(result['model'])}"
    return f"{title}\n\n**{escape_markdown(result['verdict'])}**\n\n{gate_table(result).markdown()}"


def gate_junit(result: Mapping[str, Any]) -> str:
    """A test case for each finding. What could not be judged is skipped, not passed."""
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="compress check", errors="0")
    for finding in result["findings"]:
        name = " against ".join(filter(None, (finding["metric"], finding["against"])))
        case = ElementTree.SubElement(suite, "testcase", classname=printable(result["model"]), name=name)
        figures = " -> ".join(filter(None, (_figure(finding, key) for key in ("reference", "value"))))
        message = printable("; ".join(filter(None, (finding["status"], figures, finding["note"]))))
        if finding["failed"]:
            ElementTree.SubElement(case, "failure", message=message).text = message
        elif finding["status"] in ("inconclusive", "not compared"):
            ElementTree.SubElement(case, "skipped", message=message)
        else:
            ElementTree.SubElement(case, "system-out").text = message
    for attribute, path in (("tests", "testcase"), ("failures", "*/failure"), ("skipped", "*/skipped")):
        suite.set(attribute, str(len(suite.findall(path))))
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="utf-8", xml_declaration=True).decode() + "\n"


def metric_name(metric: str) -> str:
    return COLUMNS[metric][0] if metric in COLUMNS else METRIC_NAMES.get(metric, metric.capitalize())


def _figure(finding: Finding, key: str) -> str:
    value, metric = finding[key], finding["metric"]
    if value is None or isinstance(value, str):
        return value or ""
    if metric in METRIC_NAMES:
        return points(value)
    return format(round(value) if metric == "params" else value, COLUMNS[metric][1])


def _change(finding: Finding, fraction: float | None, allowed: bool = False) -> str:
    if fraction is None:
        return ""
    if finding["metric"] in METRIC_NAMES:
        return f"{100 * (-fraction if allowed else fraction):+.1f} pt"
    return f"{100 * fraction:+.1f} %"
