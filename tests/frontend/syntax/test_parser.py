"""Test contextual keywords, escapes, source locations and the nesting limit."""

import random
import re

import pytest
from drill_model import DRILL_MODEL, load_model, load_model_text

from umlrl.frontend.session import ShellSession
from umlrl.frontend.syntax.parser import quote_name
from umlrl.frontend.typecheck.checker import NameScope
from umlrl.frontend.typecheck.driver import check_expression
from umlrl.ir.diagnostics import Diagnostics
from umlrl.ir.model.metamodel import Model
from umlrl.ir.model.text import Text
from umlrl.ir.model.types import INTEGER


def test_keywords_parse_as_names_where_unambiguous(tmp_path):
    text = """model model
    class class attributes role : Integer init: 1  association : Integer init: 2
      Set : Integer init: 3  _'end' : Integer init: 4  Größe : Integer init: 5
    operations create() : Integer = role + association + Set + self.end + Größe
    end"""
    model, diagnostics = load_model_text(tmp_path, text)
    assert diagnostics.errors == []
    session = ShellSession(model)
    session.execute("set := new class")
    assert session.evaluate("set.create()").value == 15


@pytest.mark.parametrize(
    "name", ["x", "if", "end", "two words", "it's", "a\\b", "a\nb", "1st", "Set"]
)
def test_quoted_name_round_trips(name):
    scope = NameScope(Model("M"), variables={name: INTEGER})
    assert check_expression(Text(quote_name(name)), scope, Diagnostics()).name == name


def test_mark_value_is_unescaped_and_located_in_file(tmp_path):
    model, _ = load_model_text(tmp_path, 'model M\n  @X(a="1 + nope", b="\\"\\u0041") class A end')
    values, diagnostics = model.classes[0].marks["X"].values, Diagnostics()
    assert values["b"].text == '"A'
    assert check_expression(values["a"], NameScope(model), diagnostics) is None
    (diagnostic,) = diagnostics
    assert (diagnostic.location.line, diagnostic.location.column, diagnostic.location.length) == (
        2,
        13,
        4,
    )


@pytest.mark.parametrize("ending", ["\r\n", "\r"])
def test_line_endings_and_byte_order_mark_preserve_locations(tmp_path, ending):
    text = f"\ufeff-- é\n{DRILL_MODEL}constraints context Line inv:\n nope"
    path = tmp_path / "my plant.use"
    path.write_bytes(text.replace("\n", ending).encode())
    (diagnostic,) = load_model(path)[1]
    assert (diagnostic.location.line, diagnostic.location.column) == (text.count("\n") + 1, 2)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("(" * 390 + "1" + ")" * 390, 1),
        ("0" + "+1" * 390, 390),
        ("if false then 0 else " * 390 + "1" + " endif" * 390, 1),
        ("Set{1}" + "->collect(x | x)" * 390 + "->size()", 1),
    ],
    ids=["parentheses", "sum", "branches", "pipeline"],
)
def test_expression_nested_below_limit_evaluates(text, value):
    assert ShellSession().evaluate(text).value == value


def test_mutated_models_report_diagnostics_without_raising(tmp_path, models):
    rng = random.Random(0)
    texts = [DRILL_MODEL, (models / "festo" / "festo.use").read_text("utf-8")]
    rejected_count = 0
    for _ in range(300):
        tokens = re.findall(r"\w+|\s+|.", rng.choice(texts))
        for _ in range(rng.randint(1, 3)):
            tokens[rng.randrange(len(tokens))] = rng.choice(tokens)
        _, diagnostics = load_model_text(tmp_path, "".join(tokens))
        assert all(diagnostic.location.line for diagnostic in diagnostics)
        rejected_count += bool(diagnostics.errors)
    assert rejected_count > 150
