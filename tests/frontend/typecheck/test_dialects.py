"""Test the dialects other than USE's: OCL 2.4, Complete OCL, and SOIL with an implicit self."""

import math

import pytest
from drill_model import DRILL_MODEL, load_model_text, start_drill_session

from umlrl.frontend.readers.notations.complete_ocl import apply_complete_ocl
from umlrl.frontend.session import ShellSession
from umlrl.frontend.typecheck.checker import NameScope
from umlrl.frontend.typecheck.driver import (
    check_arguments,
    check_expression,
    check_model,
    check_statement,
    check_type,
)
from umlrl.interpreter.formatting import format_value
from umlrl.interpreter.values import EvaluationError
from umlrl.ir.diagnostics import Diagnostics, InvalidModel, SourceLocation
from umlrl.ir.model.expressions import Variable
from umlrl.ir.model.text import Text


@pytest.fixture
def session(tmp_path):
    return start_drill_session(tmp_path)


def run_text(session, name, text, check=check_expression):
    target, diagnostics = session.graph.objects_by_name[name], Diagnostics()
    tree = check(Text(text), NameScope(session.model, target.cls), diagnostics)
    diagnostics.raise_errors()
    interpreter = session.interpreter
    run_tree = (
        interpreter.evaluate_expression
        if check is check_expression
        else interpreter.execute_statement
    )
    return format_value(run_tree(tree, {"self": target}))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("self->forAll(wear = 0)", "true"),
        ("line->collect(drills)->size()", "2"),
        ("spare->isEmpty() and name->isEmpty() and wear->notEmpty()", "true"),
        ("line.drills->select(wear = 0 and line.load.oclIsInvalid())->size()", "2"),
        ("oclAsType(Device).oclIsKindOf(factory::Drill)", "true"),
        ("Sequence{Fast, Mode.Slow, factory::Mode::Off}->includes(Off)", "true"),
        ("line.drills.spare?.wear?->size() + Line?.drills->size()", "2"),
        ("mode = Off", "false"),
        ("Drill::allInstances()->size() + Mode.allInstances()->size()", "5"),
        ("oclIsInState(Status::fresh)", "true"),
        ("Job[giver]->isEmpty()", "true"),
        ("Set{1, 2}->iterate(n : Integer = 0 | n + abs())", "3"),
        ("Set{Set{Set{1}}, Set{Set{2}}}->flatten()", "Set{1,2}"),
        ("Sequence{1}->collect(n | Sequence{Sequence{n, n}})", "Sequence{1,1}"),
        ("self->closure(spare)", "Set{a}"),
        ("Boolean.allInstances()", "Set{false,true}"),
        ("'a' 'b'", "'ab'"),
        ("oclAsType(Device).oclType() = line.drills->first().oclType()", "true"),
        ("self.oclType() <> line.oclType() and Drill = self.oclType()", "true"),
        ("self.oclType() = Device", "false"),
        ("line.drills->union(Set{self})", "Set{a,b}"),
        ("Sequence{2, 1}->union(Set{1})", "Bag{1,1,2}"),
        ("Set{1}->includingAll(Bag{1, 2, 2})", "Set{1,2}"),
        ("Sequence{3, 1, 2, 3}->excludingAll(Set{1})", "Sequence{3,2,3}"),
        ("Sequence{1}->appendAll(Sequence{3, 2})->prependAll(Set{4})", "Sequence{4,1,3,2}"),
        ("' ab '.trim().startsWith('a') and 'ab'.endsWith('b') and not 'ab'.matches('a')", "true"),
        ("'a.b.c'.substituteAll('.', '--').lastIndexOf('-')", "6"),
    ],
)
def test_standard_ocl_evaluates_to_expected_value(session, text, value):
    assert run_text(session, "a", text) == value


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("true or true xor true", "`or` and `xor` are mixed"),
        ("'it''s'", "one string follows another"),
        ("Set{1}->appendAll(Set{2})", "has no operation `appendAll"),
        ("Set{1}->includingAll(2)", "has no operation `includingAll"),
    ],
)
def test_ambiguous_or_ill_typed_ocl_is_rejected(session, text, message):
    with pytest.raises(InvalidModel, match=message):
        run_text(session, "a", text)


@pytest.mark.parametrize("name", ["sin", "cos", "tan", "exp", "log", "sqrt", "ceil", "floor"])
def test_math_function_matches_python(name):
    assert ShellSession().evaluate(f"2.5.{name}()").value == getattr(math, name)(2.5)


def test_soil_outside_use_has_implicit_self(session):
    run_text(session, "a", "wear := wear + 1; run(2); mode := Off", check_statement)
    assert run_text(session, "a", "Tuple{w = wear, m = mode}") == "Tuple{w=3,m=Mode::Off}"


def test_role_assignment_moves_links_and_preserves_order(session):
    run_text(session, "l", "drills := drills->reverse()", check_statement)
    assert run_text(session, "l", "drills") == "OrderedSet{a,b}"
    session.execute("new Line('k')")
    run_text(session, "k", "drills := Set{Drill.byUseId('a')}", check_statement)
    run_text(session, "b", "line := null", check_statement)
    assert [run_text(session, name, "drills") for name in "lk"] == ["OrderedSet{}", "OrderedSet{a}"]


def test_shadowing_variables_are_renamed(session):
    text = Text("let x = 1 in let x = x + 1 in Set{Set{x}}->forAll(forAll(abs() = x))")
    tree = check_expression(text, NameScope(session.model), Diagnostics())
    names = {node.name for node in tree.walk() if isinstance(node, Variable)}
    assert names == {"x", "x2", "each", "each2"}


def test_argument_lists_and_type_names_are_checked(session):
    arguments = check_arguments(Text("1, Set{2, 3}"), NameScope(session.model), Diagnostics())
    assert [str(argument.type) for argument in arguments] == ["Integer", "Set(Integer)"]
    assert str(check_type(Text("Bag(p::Drill)"), session.model, Diagnostics())) == "Bag(Drill)"


DOCUMENT = """import 'plant.uml'
package org::example
context Drill::mode : Mode init: Slow
context org::example::Drill
  def: left : Integer = 10 - wear
  def scaled: times(k : Integer) : Integer = k * left
  inv Healthy('worn out: ' + name): times(2) > 10
  inv: line->notEmpty()
context d : Drill inv Named: d.name = 'drill'
context Device::name init: 'drill'
context Line::load derive: drills.wear->sum() / 2
context Drill::idle() pre: wear > 0 post: wear = wear@pre - 1
context Drill::twice(n : Integer) : Integer body: n + n + 1
endpackage
"""


def test_complete_ocl_document_adds_features_and_constraints(tmp_path):
    model, diagnostics = load_model_text(tmp_path, DRILL_MODEL)
    apply_complete_ocl(model, Text(DOCUMENT, SourceLocation("m.ocl", 1)), diagnostics)
    check_model(model, diagnostics)
    assert list(diagnostics) == []
    session = ShellSession(model)
    session.execute("new Line('l'); new Drill('a'); insert (l, a) into Has")
    with pytest.raises(EvaluationError, match="pre1"):
        session.execute("a.idle()")
    session.execute("a.run(6); a.idle()")
    assert session.evaluate("Sequence{a.left, l.load, a.twice(1)}").value.items == (5, 2.5, 3)
    assert session.check() == {"Drill::Healthy": False, "Drill::inv1": True, "Drill::Named": True}


def test_query_body_is_derived_from_postcondition(tmp_path):
    model, diagnostics = load_model_text(
        tmp_path, "model M class A operations f() : Real post: result = 2 end"
    )
    model.classes[0].operations[0].is_query = True
    check_model(model, diagnostics)
    session = ShellSession(model)
    session.execute("new A('a')")
    assert session.evaluate("a.f()").value == 2
