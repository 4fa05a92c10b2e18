import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from compress.errors import InputError
from compress.support.documents import MAX_YAML_DEPTH, Record, check_version, parse_json, read_yaml, validate

ALIAS_BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
MERGE_BOMB = "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [{f'*a{n}, ' * 9}]}}\n" for n in range(12))
ALIAS_CHAIN = "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(100))
REFUSED = {
    "deep": ("[" * 100_000, "limit of 32 levels"),
    "deep through aliases": (ALIAS_CHAIN, "limit of 32 levels"),
    "alias bomb": (ALIAS_BOMB, "limit of 200,000 values"),
    "merge bomb": (MERGE_BOMB, "limit of 200,000 values"),
    "cycle": ("&a [*a]", "refers to itself"),
    "large": ("#" * 2_000_001, "limit of 2 MB"),
    "repeated key": ("steps:\n  - ratio: 1\n    'ratio': 2", "line 3: the key 'ratio' is given twice"),
    "tab": ("a:\n\tb: 1", "line 2: indent with spaces"),
    "two documents": ("a: 1\n---\na: 2", "2 YAML documents"),
    "code": ("!!python/object/apply:os.getcwd []", "could not determine a constructor"),
    "bad tag value": ("!!bool maybe", "not valid YAML"),
    "list as key": ("[a]: 1", "unhashable key"),
    "binary": ("a: \x00", "special characters"),
}


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, **options):
        (tmp_path / "f.yaml").write_bytes(text.encode())
        return read_yaml(tmp_path / "f.yaml", **options)

    return write_and_read


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("case", REFUSED)
def test_bad_yaml_is_refused_with_its_cause(read, case, as_text):
    text, cause = REFUSED[case]
    with pytest.raises(InputError, match=f"f.yaml: .*{cause}"):
        read(text, as_text=as_text)


@pytest.mark.parametrize("value", ["2024-13-45", "9" * 5000], ids=["date", "integer"])
def test_impossible_values_are_refused(read, value):
    with pytest.raises(InputError, match="not valid YAML"):
        read(f"a: {value}")


def test_the_depth_limit_is_exact(read):
    assert read("[" * MAX_YAML_DEPTH + "]" * MAX_YAML_DEPTH)
    with pytest.raises(InputError):
        read("[" * (MAX_YAML_DEPTH + 1) + "]" * (MAX_YAML_DEPTH + 1))


def test_aliases_and_merges_work(read):
    text = "a: &base {x: 1, y: 2}\nb: {<<: *base, y: 3}"
    assert read(text)["b"] == {"x": 1, "y": 3}
    assert read(text, as_text=True)["b"] == {"x": "1", "y": "3"}


_WORDS = st.text("abé稻 :#-0", max_size=6)
_VALUES = st.recursive(st.integers() | st.booleans() | _WORDS, lambda v: st.lists(v) | st.dictionaries(_WORDS, v))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(st.dictionaries(_WORDS, _VALUES, max_size=3))
def test_yaml_saved_on_windows_reads_back(read, document):
    assert read("\ufeff" + yaml.safe_dump(document, allow_unicode=True).replace("\n", "\r\n")) == document


@pytest.mark.parametrize(
    ("text", "cause"), [('{"a": 1, "a": 2}', "'a' is given twice"), ("[" * 10**6, "JSON")], ids=["repeated", "deep"]
)
def test_bad_json_is_refused(text, cause):
    with pytest.raises(InputError, match=f"f.json: .*{cause}"):
        parse_json(text, "f.json")


def test_errors_name_the_key_and_the_version():
    class Options(Record):
        ratio: float

    with pytest.raises(InputError, match="f: rate: unknown key; the keys are ratio"):
        validate(Options, {"ratio": 1, "rate": 2}, "f")
    with pytest.raises(InputError, match="version 2, this compress reads 1"):
        check_version({"format": "x", "version": 2}, "x", 1, "f")
