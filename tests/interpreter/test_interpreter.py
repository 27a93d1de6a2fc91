"""Test the interpreter's values, rollback and `@pre`."""

import random
from collections import Counter

import pytest
from drill_model import load_model_text, start_drill_session

from umlrl.frontend.session import ShellSession
from umlrl.interpreter.values import EvaluationError, make_collection


@pytest.fixture
def session(tmp_path):
    return start_drill_session(tmp_path)


@pytest.mark.parametrize(
    ("text", "expected_text"),
    [
        ("Drill.allInstances()", "Set{a,b}"),
        ("Drill.allInstances()->asSequence()", "Sequence{b,a}"),
        ("Set{a, null, b}->asSequence()", "Sequence{null,b,a}"),
        ("Set{Mode::Fast, Mode::Off}->asSequence()", "Sequence{Mode::Off,Mode::Fast}"),
        ("Set{Set{1, 2}, Set{3}}->any(true)", "Set{3}"),
        ("Set{Tuple{y = 1, x = 2}, Tuple{y = 2, x = 1}}->any(true).x", "1"),
        ("Set{a, b}->sortedBy(wear)", "OrderedSet{b,a}"),
        ("Set{true, 1}->size()", "2"),
        ("Sequence{true} = Sequence{1}", "false"),
        ("Set{1, 'a'}->includes(true)", "false"),
        ("let x : Real = 1 in x = 1.000000001", "true"),
        ("1e308 * 10 - 1e308 * 10", "null"),
        ("0.log()", "null"),
        ("1000.exp()", "Infinity"),
        ("0.49999999999999994.round()", "0"),
        ("-9223372036854775807 - 1", "-9223372036854775808"),
        ("a.depth(1000)", "1000"),
    ],
)
def test_expression_evaluates_to_expected_value(session, text, expected_text):
    assert str(session.evaluate(text)).partition(" : ")[0] == expected_text


@pytest.mark.parametrize(
    "text",
    [
        "4294967296 * 4294967296",
        "(-9223372036854775807 - 1) div -1",
        "(-9223372036854775807 - 1).abs()",
        "1e19.floor()",
        "Sequence{9223372036854775807, 1}->sum()",
        "* + 1",
    ],
)
def test_integer_overflow_raises_error(text):
    with pytest.raises(EvaluationError, match="64-bit"):
        ShellSession().evaluate(text)


def test_infinite_closure_raises_error():
    with pytest.raises(EvaluationError, match="may never end"):
        ShellSession().evaluate("Set{0}->closure(n | n + 1)")


def test_bag_operations_match_python_counters():
    rng, session = random.Random(0), ShellSession()
    for _ in range(100):
        xs, ys = ([rng.randint(0, 4) for _ in range(rng.randint(1, 6))] for _ in "xy")
        left, right = (f"Bag{{{', '.join(map(str, items))}}}" for items in (xs, ys))
        for name, expected in [
            ("union", Counter(xs) + Counter(ys)),
            ("intersection", Counter(xs) & Counter(ys)),
        ]:
            result = session.evaluate(f"{left}->{name}({right})").value
            assert result.items == tuple(sorted(expected.elements()))
            assert {result} == {make_collection("Bag", expected.elements())}


def take_snapshot(graph):
    objects = [(obj, dict(obj.values), graph.get_links_of(obj)) for obj in graph.objects]
    links = [graph.get_link_tuples(association) for association in graph.model.associations]
    return [(obj, values, set(own_links)) for obj, values, own_links in objects], links


def test_failed_statement_is_rolled_back(session):
    rng = random.Random(0)
    steps = [
        "new Drill",
        "a.wear := a.wear + 1",
        "b.spare := a",
        "destroy l.drills->first()",
        "destroy Drill.allInstances()",
        "delete (l, b) from Has",
        "insert (a, b) into Job",
        "insert (l {1}, a) into Slot",
        "a.run(1)",
    ]
    session.execute("a.spare := b; insert (b, a) into Job")
    initial_snapshot = take_snapshot(session.graph)
    for _ in range(100):
        with pytest.raises(EvaluationError):
            session.execute("; ".join([*rng.choices(steps, k=4), "new Line('l')"]))
        assert take_snapshot(session.graph) == initial_snapshot
        assert str(session.evaluate("l.drills")).startswith("OrderedSet{b,a}")


def test_at_pre_reads_old_values_links_and_objects(tmp_path):
    text = """model M class A attributes n : Integer init: 1  twice : Integer derive: 2 * n
    operations total() : Integer = kids.n->sum()
      go() begin declare k : A;
        destroy self.kids; k := new A; k.n := 5; insert (self, k) into R; self.n := 3 end
      post: n@pre = 1 and twice@pre = 2 and twice = 6 and total@pre() = 1 and total() = 5
      post: kids@pre->excludesAll(kids) and kids->forAll(oclIsNew()) and not oclIsNew()
    end association R between A[0..1] role mother A[*] role kids end"""
    session = ShellSession(load_model_text(tmp_path, text)[0])
    session.execute("new A('a'); new A('b'); insert (a, b) into R; a.go()")
    assert str(session.evaluate("A.allInstances()")) == "Set{A1,a} : Set(A)"


@pytest.mark.parametrize(
    "commands", [["a.run(10)"], ["openter a run(1)", "a.wear := 10", "opexit"]]
)
def test_state_machine_accepts_calls_after_failed_call(session, commands):
    for command in commands[:-1]:
        session.execute(command)
    with pytest.raises(EvaluationError, match="bounded"):
        session.execute(commands[-1])
    session.execute("a.wear := 0; a.run(1)")
    assert session.evaluate("a.oclIsInState(used)").value is True
