import pytest

from compress.errors import InputError
from compress.pipeline.recipe import find_recipe, read_recipe, shipped_recipes
from compress.support.budget import parse_duration

CLEAN = "steps:\n  - activation\n  - prune: {speedup: 2}\n  - recover:\n      rate: 0.001\n"


def read(tmp_path, text):
    (tmp_path / "recipe.yaml").write_bytes(text.encode())
    return read_recipe(tmp_path / "recipe.yaml")


@pytest.mark.parametrize("name", shipped_recipes())
def test_shipped_recipes_open_by_name_and_by_their_path_in_a_checkout(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert read_recipe(find_recipe(name)) == read_recipe(find_recipe(f"recipes/{name}.yaml")) != ()


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "# r\u00e9cipe\n---\nversion: 1\n\n" + CLEAN + "\n\n",
        CLEAN.replace("0.001", "1e-3").replace("activation", "activation:"),
        CLEAN.removeprefix("steps:\n").replace("2}", "'2.0'}"),
    ],
)
def test_a_recipe_as_people_save_it_reads_the_same(tmp_path, text):
    assert read(tmp_path, text) == read(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is not a recipe"),
        ("[]", "steps: "),
        ("- prun", "step 1: unknown pass 'prun'"),
        ("- stem\n- prune", r"step 2 \(prune\): speedup: "),
        ("- prune: {speedup: 2, limt: 1}", "limt: unknown key; the keys are speedup, limit"),
        ("- prune: {speedup: 0.5}", "speedup: .*greater than 1"),
        ("- prune:\n  speedup: 2", "options indented"),
        ("- recover: {rate: .nan}", "rate: "),
        ("version: 2\nsteps: [stem]", "version: "),
        ("[" * 100 + "]" * 100, "nested"),
    ],
)
def test_a_faulty_recipe_names_the_file_and_the_key(tmp_path, text, cause):
    with pytest.raises(InputError, match=rf"recipe\.yaml: .*{cause}"):
        read(tmp_path, text)


def test_budgets_need_their_unit():
    assert [parse_duration(text) for text in ("90s", "20m", "1h30m", "1.5 Min")] == [90, 1200, 5400, 90]
    for text in ("20", "0s", "soon", "-5m", "5ms"):
        with pytest.raises(InputError, match="--budget"):
            parse_duration(text)
