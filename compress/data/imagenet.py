"""ImageNet's 1,000 classes: each WordNet id with its first WordNet name, made unique where two share it."""

from functools import cache
from importlib.resources import files


@cache
def names_by_wordnet_id() -> dict[str, str]:
    """In the order in which models give them."""
    lines = (files("compress.data") / "imagenet.tsv").read_text(encoding="utf-8").splitlines()
    return dict(line.split("\t") for line in lines)


def imagenet_names() -> tuple[str, ...]:
    return tuple(names_by_wordnet_id().values())
