import csv
import io
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.cells import cell_len

from fclbench.errors import InputError
from fclbench.results.board import boards
from fclbench.results.columns import METRICS
from fclbench.results.tables import FORMATS, render
from support.records import make_energy, make_record

RECORDS = [
    make_record("fedavg", 0, accuracy=0.3, kwh=1.2e-7),
    make_record("fedavg", 1, accuracy=0.4, kwh=1.4e-7),
    make_record("er-fl", 0, accuracy=2 / 3, kwh=1.5e-6, disparity=None),
]
TWO_BOARDS = [*RECORDS, make_record(settings={"clients": 5}, fingerprint="f" * 64)]


def rendered(records, format="table", columns=None):
    return render(boards(records), columns, format)


def named(text):
    """Records that carry `text` wherever a user can put some."""
    return [
        make_record(text, scenario=text, profile=text, energy=make_energy(hardware=text)),
        make_record(text, 1, scenario=text, settings={"own.key": text}, status="failed"),
        make_record(text, scenario=text, settings={"own.key": 1}, energy=None, personal=True),
        make_record(text, scenario=text, settings={"model": text}),
    ]


def test_the_terminal_table():
    assert rendered(RECORDS).splitlines() == [
        "digits, profile quick",
        "Data: toy/digits, 1,800 images, fingerprint 0123456789ab",
        "Energy: modelled, on Test CPU",
        "",
        "rank  strategy    accuracy  forgetting  disparity       kWh  seeds  tuned",
        "                         %           %          %     ×1e-9",
        "----  --------  ----------  ----------  ---------  --------  -----  -----",
        "   ?  er-fl †         66.7        40.0          -      1500      1     no",
        "   ?  fedavg †  35.0 ± 7.1  40.0 ± 0.0  5.0 ± 0.0  130 ± 14      2     no",
        "",
        "Too few seeds to test any lead: it takes 3 in common, not 1. Rows are listed by",
        "mean accuracy, and the order is no claim.",
        "Rows marked † form the Pareto front of mean accuracy, forgetting, disparity and",
        "kWh.",
    ]


@pytest.mark.parametrize(
    ("kwh", "title", "cell"),
    [
        (1.234e-7, "kWh (×1e-9)", "123"),
        (1.234e-5, "kWh (×1e-6)", "12.3"),
        (0.1234, "kWh", "0.123"),
        (1234.0, "kWh", "1234"),
        (12345.0, "kWh (×1e3)", "12.3"),
        (0.0, "kWh", "0.00"),
    ],
)
def test_a_figure_of_any_size_keeps_three_digits(kwh, title, cell):
    lines = rendered([make_record(kwh=kwh)], "markdown", ["kwh"]).splitlines()
    head, _, row = (line for line in lines if line.startswith("|"))
    assert (head.split("|")[3].strip(), row.split("|")[3].strip()) == (title, cell)


@pytest.mark.parametrize("format", ["table", "markdown", "latex"])
def test_formats_for_people_carry_every_caveat(format):
    records = [
        *TWO_BOARDS,
        make_record("er-fl", minute=-1, source="old"),
        make_record("fedavg", 2, status="diverged"),
        make_record("local", personal=True),
    ]
    text = " ".join(rendered(records, format).replace("\\", "").split())
    for caveat in (
        "data=ffffffffffff, clients=5",
        "1 older run is hidden",
        "[1 diverged]",
        "local*",
        "personal model",
    ):
        assert caveat in text


def test_columns_that_do_not_fit_go_on_below():
    text = rendered(RECORDS, columns=METRICS)
    assert max(map(len, text.splitlines())) <= 80
    assert set(METRICS) <= set(text.lower().split())


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.text("ab 漢é😀\t\n\x1b-", min_size=1, max_size=40), st.integers(1, 6))
def test_any_label_fits_80_columns(text, repeats):
    assert max(map(cell_len, rendered(named(text * repeats)).splitlines())) <= 80


def test_a_wrapped_label_loses_no_letter():
    assert rendered([make_record("Z" * 200)]).count("Z") == 200


def test_json_is_one_document_with_null_for_the_undefined():
    rows = json.loads(rendered(TWO_BOARDS, "json"), parse_constant=pytest.fail)
    assert [row["protocol"]["clients"] for row in rows] == [3, 3, 5]
    assert (rows[0]["accuracy"], rows[0]["accuracy_std"]) == (2 / 3, None)
    assert rows[0]["disparity"] is None


def test_csv_is_one_table_of_unrounded_numbers():
    rows = list(csv.DictReader(io.StringIO(rendered(TWO_BOARDS, "CSV"))))
    assert [(row["rank"], row["fingerprint"][0]) for row in rows] == [
        ("1", "0"),
        ("1", "0"),
        ("1", "f"),
    ]
    assert (float(rows[0]["accuracy"]), float(rows[0]["bwt"])) == (2 / 3, -0.4)
    assert rows[0]["accuracy_std"] == ""


@pytest.mark.parametrize("format", FORMATS)
def test_no_control_character_reaches_the_terminal(format):
    text = rendered(named("a\x1b[2J\r\n\x07\x7f\x9b\u202eb"), format)
    assert text.replace("\n", "").isprintable()
    assert "\nb" not in text


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", " =1+1"])
def test_csv_holds_no_formula(name):
    rows = list(csv.DictReader(io.StringIO(rendered(named(name), "csv"))))
    assert {row["strategy"] for row in rows} == {f"'{name}"}
    assert name not in {cell for row in rows for cell in row.values()}


def test_markdown_shows_a_name_as_it_is_spelt():
    name = r"<b>|*a*_b_ `c` ![d](e) &amp; ~~f~~ \| #"
    parser = MarkdownIt().enable(["table", "strikethrough"])
    tokens = parser.parse(rendered(named(name), "markdown"))
    spans = [span for token in tokens for span in token.children or []]
    assert {span.type for span in spans} == {"text"}
    assert name in {span.content for span in spans}


def test_latex_holds_no_command_of_the_users():
    text = rendered(named(r"\input{x} 5% a&b $_^~#}"), "latex")
    assert r"\textbackslash{}input\{x\} 5\% a\&b \$\_" in text
    bare = re.sub(r"\\[&%$#_{}]|\$\\(pm|times)\$", "", text)
    assert not re.search(r"\\input|[%$#_^~]", bare)
    assert bare.count("{") == bare.count("}")
    assert {line.count("&") for line in bare.splitlines() if line.endswith(r"\\")} == {7}


def test_a_mistyped_format_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'markdown'"):
        rendered(RECORDS, "markdwn")
