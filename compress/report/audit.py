"""What a data set holds, and what is wrong with it."""

from collections.abc import Mapping, Sequence
from typing import Any

from compress.report.table import Table

_EXAMPLES = 5


def audit_table(audit: Mapping[str, Any]) -> Table:
    kinds = {"images": "pictures", "boxes": "boxes"}
    columns = [(name, split, key) for name, split in audit["splits"].items() for key in kinds if key in split]
    rows = [
        [name, *(f"{split[key + '_by_class'][index]:,}" for _, split, key in columns)]
        for index, name in enumerate(audit["classes"])
    ]
    rows.append(["all" if rows else "no labels", *(f"{split[key]:,}" for _, split, key in columns)])
    headers = [(kinds[key] if name == "all" else f"{name} {kinds[key]}").capitalize() for name, _, key in columns]
    return Table(["Class", *headers], rows, ["", *_sizes(audit), *_gaps(audit), *_duplicates(audit), *_skipped(audit)])


def _sizes(audit: Mapping[str, Any]) -> list[str]:
    sides = audit["image_long_side"]
    lines = [f"Pictures' longer side: {sides['min']:.0f} to {sides['max']:.0f} px, median {sides['median']:.0f}."]
    if boxes := audit["box_sizes"]:
        share = boxes["share"]
        lines += [
            f"Box sizes: {boxes['small']:,} small (under 32 px), {boxes['medium']:,} medium, "
            f"{boxes['large']:,} large (from 96 px).",
            f"At --imgsz 320 the median box is {320 * share['median']:.0f} px, "
            f"and a tenth are under {320 * share['p10']:.0f} px.",
        ]
    return lines


def _gaps(audit: Mapping[str, Any]) -> list[str]:
    lines = []
    for name, split in audit["splits"].items():
        where = "" if name == "all" else f" in {name}"
        if split.get("backgrounds"):
            lines.append(f"Pictures without boxes{where}: {split['backgrounds']:,}.")
        if split.get("crowds"):
            lines.append(f"Crowd or difficult boxes{where}, which are not scored: {split['crowds']:,}.")
        absent = [each for each, count in zip(audit["classes"], split["images_by_class"], strict=True) if not count]
        if absent:
            more = f" and {len(absent) - _EXAMPLES} more" if len(absent) > _EXAMPLES else ""
            lines.append(f"Classes with no example{where}: {', '.join(absent[:_EXAMPLES])}{more}.")
    return lines


def _duplicates(audit: Mapping[str, Any]) -> list[str]:
    if "val" not in audit["splits"]:
        return ["The data has one split; `compress run` sets a part of it aside for scoring."]
    pairs, pictures = audit["near_duplicates"], audit["splits"]["val"]["images"]
    if not pairs:
        return ["Near-duplicates between train and val: none found."]
    heading = (
        f"Near-duplicates: {len(pairs):,} of {pictures:,} val pictures ({len(pairs) / pictures:.0%}) "
        "are also in train, which flatters accuracy."
    )
    return [heading, *_examples([f"{pair['val']} ~ {pair['train']}" for pair in pairs])]


def _skipped(audit: Mapping[str, Any]) -> list[str]:
    lines = []
    for reason, places in audit["skipped_files"].items():
        lines += [f"Skipped {len(places):,} ({reason}):", *_examples(places)]
    return lines or ["Unreadable or skipped: none."]


def _examples(items: Sequence[str]) -> list[str]:
    more = [f"  and {len(items) - _EXAMPLES:,} more; --json lists them all"] if len(items) > _EXAMPLES else []
    return [*(f"  {item}" for item in items[:_EXAMPLES]), *more]
