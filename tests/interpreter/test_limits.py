"""Test the interpreter's limits on memory and iterations, and the context in its errors."""

import pytest
from drill_model import load_model_text, start_drill_session

from umlrl.frontend.instances import load_instance
from umlrl.frontend.session import ShellSession
from umlrl.interpreter import graph
from umlrl.interpreter.values import EvaluationError
from umlrl.runtime.storage.errors import ModelError


def make_doubling_expression(template):
    steps = (f"a{n + 1} = {template.replace('#', f'a{n}')}" for n in range(99))
    return f"let a0 = 1, {', '.join(steps)} in a99"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("let xs = Sequence{1..9999} in xs->collect(xs)", "more than 5,000,000 elements"),
        ("let xs = Sequence{1..9999} in xs->isUnique(xs)", "more than 5,000,000 elements"),
        ("Set{1..2000}->product(Set{1..2000})", "more than 5,000,000 elements"),
        ("Set{1..99}->iterate(n; t : OclAny = 1 | Tuple{a = t, b = t})", "5,000,000 elements"),
        (make_doubling_expression("Sequence{#, #}"), "more than 5,000,000 elements"),
        (make_doubling_expression("Tuple{a = #, b = #}"), "this tuple has too many parts"),
        ("Set{1..999}->iterate(n; t : OclAny = 1 | Tuple{a = t})", "more than 400 levels deep"),
        ("Set{'a'}->closure(s | s + 'a')", "may never end"),
        (f"let {', '.join(f'a{n} = 1' for n in range(1001))} in 1", "more than 1,000 variables"),
    ],
    ids=lambda value: value[:30],
)
def test_oversized_value_raises_error(text, message):
    with pytest.raises(ModelError, match=message):
        ShellSession().evaluate(text)


def test_statement_with_too_many_changes_is_rolled_back(tmp_path, monkeypatch):
    session = start_drill_session(tmp_path)
    monkeypatch.setattr(graph, "MAX_CHANGES", 1000)
    with pytest.raises(EvaluationError, match="more than 1,000 changes"):
        session.execute("for n in Sequence{1..2000} do a.wear := n end")
    assert session.evaluate("a.wear").value == 0


def test_destroy_clears_only_current_references(tmp_path):
    session = start_drill_session(tmp_path)
    session.execute("new Drill('c'); a.spare := c; b.spare := c; b.spare := a")
    with pytest.raises(EvaluationError):
        session.execute("a.spare := b; destroy c; new Line('l')")
    session.execute("destroy c")
    assert session.evaluate("Sequence{a.spare, b.spare} = Sequence{null, a}").value is True


def test_error_names_innermost_feature_and_object(tmp_path):
    text = """model M class A attributes n : Integer init: 4294967296
    square : Integer derive: n * n
    operations twice() : Integer = 2 * square  grow() begin self.n := self.twice() end end"""
    session = ShellSession(load_model_text(tmp_path, text)[0])
    with pytest.raises(EvaluationError) as raised:
        session.execute("new A('a'); a.grow()")
    first, _, carets, last = str(raised.value).splitlines()
    assert first.endswith("m.use:2: error: the result is too large for a 64-bit Integer")
    assert carets.endswith(" ^^^^^")
    assert last.endswith("In `A::square` of `a`.")


def test_default_instance_ignores_lower_bounds_above_link_limit(tmp_path):
    text = "model M class A end class B end association R between A[9000] B[09000] end"
    model, diagnostics = load_model_text(tmp_path, text)
    instance = load_instance(model, tmp_path / "m.use", None, diagnostics)
    assert [obj.name for obj in instance.graph.objects] == ["a", "b"]
    assert "must have 9000" in next(iter(diagnostics)).message
