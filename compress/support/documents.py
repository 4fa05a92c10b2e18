"""Reading YAML and JSON into validated records, with errors that name the file and the key."""

import json
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from compress.errors import InputError
from compress.support.files import read_text

MAX_YAML_BYTES = 2_000_000  # the names of ImageNet's 21,000 classes take a third of this
MAX_YAML_DEPTH = 32
MAX_YAML_VALUES = 200_000  # counted with aliases written out


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


RecordT = TypeVar("RecordT", bound=BaseModel)


class _Loader(yaml.SafeLoader):
    """Refuses repeated keys, and files that would exhaust the stack or, through aliases, the memory."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._depth = self._values = 0
        self._extents: dict[int, tuple[int, int]] = {}  # the values and the depth of each finished node

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        mark, is_alias, before = self.peek_event().start_mark, self.check_event(yaml.AliasEvent), self._values
        self._depth += 1
        self._check_limits(0, mark)
        node = super().compose_node(parent, index)
        assert node is not None
        if not is_alias:
            self._values += 1
            below = max((self._extents[id(child)][1] for child in _children(node)), default=0)
            self._extents[id(node)] = self._values - before, below + 1
            _check_keys(node)
        elif id(node) in self._extents:
            self._values += self._extents[id(node)][0]
        else:
            raise yaml.MarkedYAMLError(problem="an alias refers to itself", problem_mark=mark)
        self._depth -= 1
        self._check_limits(self._extents[id(node)][1], mark)
        return node

    def _check_limits(self, below: int, mark: yaml.Mark) -> None:
        if self._depth + below > MAX_YAML_DEPTH:
            raise yaml.MarkedYAMLError(problem=f"nested over the limit of {MAX_YAML_DEPTH} levels", problem_mark=mark)
        if self._values > MAX_YAML_VALUES:
            raise yaml.MarkedYAMLError(problem=f"over the limit of {MAX_YAML_VALUES:,} values", problem_mark=mark)


class _TextLoader(_Loader):
    """Knows text, lists, maps and merges, and no other type."""


_TextLoader.yaml_implicit_resolvers = {"<": yaml.SafeLoader.yaml_implicit_resolvers["<"]}
_TextLoader.yaml_constructors = {
    tag: constructor
    for tag, constructor in yaml.SafeLoader.yaml_constructors.items()
    if tag is None or tag.endswith((":str", ":seq", ":map"))
}


def _children(node: yaml.Node) -> list[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        return [child for pair in node.value for child in pair]
    return node.value if isinstance(node, yaml.SequenceNode) else []


def _check_keys(node: yaml.Node) -> None:
    seen = set()
    for key in _children(node)[::2] if isinstance(node, yaml.MappingNode) else ():
        if isinstance(key, yaml.ScalarNode):
            if key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value!r} is given twice", problem_mark=key.start_mark)
            seen.add(key.value)


def read_yaml(path: Path, *, as_text: bool = False) -> Any:
    """With `as_text` every scalar stays as typed, so that a class named `no` or `007` keeps its name."""
    if path.is_file() and path.stat().st_size > MAX_YAML_BYTES:
        raise InputError(f"{path}: is over the limit of {MAX_YAML_BYTES // 10**6} MB for a YAML file")
    # PyYAML stumbles on tabs within a line, and on the no-break spaces of text copied from a web page.
    text = read_text(path).replace("\u00a0", " ")
    text = re.sub(r"(?<=\S)[ \t]+", lambda gap: gap[0].replace("\t", " "), text)
    text = "\n".join(line if line.strip() else "" for line in text.split("\n"))
    try:
        documents = [
            each for each in yaml.load_all(text, _TextLoader if as_text else _Loader) if each not in (None, "")
        ]
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise InputError(f"{path}: is not valid YAML: {line}{_explain(error)}") from error
    except (
        yaml.YAMLError,
        ValueError,
        LookupError,
        AttributeError,
    ) as error:  # PyYAML's, for `2024-13-45` and the like
        raise InputError(f"{path}: is not valid YAML: {' '.join(str(error).split())}") from error
    if len(documents) > 1:
        raise InputError(f"{path}: holds {len(documents)} YAML documents; remove the --- between them")
    return documents[0] if documents else None


def _explain(error: yaml.MarkedYAMLError) -> str:
    problem = error.problem or error.context or ""
    if "'\\t'" in problem:
        return "indent with spaces, not tabs"
    if "escape" in problem:
        return "a backslash in double quotes; write the path with / or in single quotes"
    return problem


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise ValueError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} is given twice")
    return record


def parse_json(text: str, source: object, make_object: Callable[[list[tuple[str, Any]]], Any] = _unique_keys) -> Any:
    try:
        return json.loads(text, object_pairs_hook=make_object)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source}: is not valid JSON: {error}") from error


def validate(kind: type[RecordT], document: Any, source: object) -> RecordT:
    try:
        return kind.model_validate(document)
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(str(part) for part in problem["loc"])
        cause = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden" and len(problem["loc"]) == 1:
            cause = f"unknown key; the keys are {', '.join(kind.model_fields)}"
        raise InputError(f"{source}: {key + ': ' if key else ''}{cause}") from error


def check_version(document: Any, format_name: str, newest: int, source: object) -> None:
    """Every stored format of ours starts with its name and version."""
    if not isinstance(document, dict) or document.get("format") != format_name:
        raise InputError(f"{source}: is not a {format_name} file")
    version = document.get("version")
    if isinstance(version, int) and version > newest:
        raise InputError(f"{source}: has format version {version}, this compress reads {newest}; upgrade compress")
