"""Whether a paper's claims, and our own targets, hold in what was measured."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from compress.papers.layout import model_note, row_notes
from compress.papers.plan import Findings
from compress.report.table import Table

_LEARNT = 0.05


@dataclass(frozen=True)
class Difference:
    """Of one row from another. Accuracy is in points, and the speed-up counts the network and its decoding."""

    map50: float
    map50_95: float
    speedup: float
    pruned: bool  # false also where a run missed its bound, and handed back its input

    @property
    def worst(self) -> float:
        return min(self.map50, self.map50_95)


@dataclass(frozen=True)
class Claim:
    text: str
    row: str
    against: str
    published: str  # the difference in mAP50
    holds: Callable[[Difference], bool]


def claims_table(findings: Findings, claims: Sequence[Claim]) -> Table:
    body = []
    for claim in claims:
        row, against = (findings.rows[name].figures for name in (claim.row, claim.against))
        cells = ["", claim.published, "", "", ""]
        if all("map50" in figures and "latency_ms" in figures for figures in (row, against)):
            ours, theirs = (figures["latency_ms"] + figures["decode_ms"] for figures in (row, against))
            map50, map50_95 = (100 * (row[key] - against[key]) for key in ("map50", "map50_95"))
            found = Difference(map50, map50_95, theirs / ours, row["gflops"] < against["gflops"])
            # Models that have learnt nothing tie, which would bear out any claim of no loss.
            verdict = "undecided" if against["map50"] < _LEARNT else "yes" if claim.holds(found) else "no"
            cells = [verdict, claim.published, f"{map50:+.1f}", f"{map50_95:+.1f}", f"{found.speedup:.2f}"]
        body.append([claim.text, *cells])
    names = dict.fromkeys(name for claim in claims for name in (claim.row, claim.against))
    notes = [
        model_note(findings),
        "Differences are in points, and a claim has to hold in both mAP50 and mAP50-95. Each model was trained once: "
        "repeat with another --seed before trusting a difference of a point or two.",
        f"A claim is undecided while the model that it compares with scores under {100 * _LEARNT:g} points of mAP50.",
        *row_notes(findings, names, ["map50", "latency_ms"]),
    ]
    return Table(["Claim", "Holds", "mAP50 (paper)", "mAP50", "mAP50-95", "Speed-up"], body, notes, text_columns=2)
