import csv
import io
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from compress.report.html import write_tables_page
from compress.report.table import Table, write_csv


def read_back(table, **dialect):
    return list(csv.reader(io.StringIO(table.csv()), **dialect))


@pytest.mark.parametrize("name", ["=1+1", "+x", "-x", "@SUM(A1)", " =1", "007", "3-4", "1e5", "1.10", "12:30"])
def test_csv_guards_what_a_spreadsheet_would_rewrite(name):
    assert read_back(Table([name], [[name]])) == [[f"'{name}"]] * 2


@pytest.mark.parametrize("name", ["Brown_Spot", 'a "b", c', "稻瘟病", "7", "0.25", "3d-model", "a-b=c"])
def test_csv_leaves_other_names_alone(name):
    assert read_back(Table(["Class"], [[name]]))[1] == [name]


def test_csv_figures_are_numbers_and_the_file_says_that_it_is_utf8(tmp_path):
    table = Table(list("abcde"), [["稻", "1,763,224", "-1.5", "", "+1.0 pt"]], ["a note"])
    write_csv(tmp_path / "table.csv", table)
    assert (tmp_path / "table.csv").read_text("utf-8") == "\ufeffa,b,c,d,e\n稻,1763224,-1.5,,'+1.0 pt\n"


@given(st.lists(st.text('=+-@;,"\t\r\n a', max_size=6), min_size=2, max_size=2))
def test_no_cell_starts_a_formula_with_either_separator(cells):
    for delimiter in ",;":
        rows = read_back(Table(["a", "b"], [cells]), delimiter=delimiter)
        assert len(rows) == 2
        assert not any(re.match(r"\s*[=+\-@]", cell) for cell in rows[1])


def test_latex_escapes_names():
    lines = Table(["Class", "AP %"], [[r"[a_b] & \x{}", "1.5"]], ["#1"]).latex().splitlines()
    assert lines[0] == r"\begin{tabular}{lr}"
    assert r"Class & AP \% \\" in lines
    assert r"{[}a\_b{]} \& \textbackslash{}x\{\} & 1.5 \\" in lines
    assert lines[-1] == r"\#1"


def test_a_page_of_tables_keeps_names_as_text(tmp_path, read_page):
    name = "<i>{{7*7}}&amp;"
    table = Table([name, "", "AP"], [[name, name, "1.5"], ["undecodable \udcff", "", ""]], [name], text_columns=2)
    write_tables_page(tmp_path / "page.html", name, {name: table})
    page = read_page((tmp_path / "page.html").read_text("utf-8"))
    assert "i" not in page.tags
    assert page.text.count(name) == 7
