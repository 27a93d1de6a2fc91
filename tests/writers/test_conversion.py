"""Test converting models between USE and XMI."""

import json
import shutil

import pytest
from frontend.readers.samples import (
    build_element,
    build_opaque,
    build_pump,
    build_transition,
    build_xmi,
    read_valid_sample,
)
from lxml import etree

from umlrl.frontend.instances import load_instance
from umlrl.frontend.readers.loader import read_model, summarize_model
from umlrl.frontend.session import ShellSession
from umlrl.ir.diagnostics import Diagnostics
from umlrl.ir.model.marks import MARK_KINDS
from umlrl.writers import write_profile
from umlrl.writers.conversion import convert_model
from umlrl.writers.objects import write_soil
from umlrl.writers.use import write_use

RICH = r"""
@Task(until="horizon")
model Rich
enum Colour { red, green }
dataType Point operations Point(x : Integer, y : Integer) end
abstract class Thing attributes label : String init: 'it\'s <&>'; end
class Shelf < Thing
attributes
  grid : Sequence(Sequence(Integer)); pair : Tuple(n : Integer, cs : Set(Colour)); at : Point;
  weights : Bag(Real); best : Box; load : Integer derive: boxes->size();
operations
  @Choose(n="Sequence{1..2}") @Other(note="say \"hi\"")
  pick(n : Integer) : Integer
  begin
    declare total : Integer; total := 0;
    for b in self.boxes do
      if b.colour = #red then total := total - (n - 1) else total := total + n end
    end;
    result := total
  end
end
class Box attributes colour : Colour init: Colour::red; end
aggregation Holds between Shelf[0..1] role shelf Box[*] role boxes ordered end
constraints
context a, b : Box inv Apart: a <> b implies a.colour <> b.colour
context s : Shelf inv Light: let n = s.load in n < 2
"""
SCRIPT = """
!new Box('b1')
!new Shelf('top')
!new Box('b2')
!s := Shelf.byUseId('top')
!insert (s, b2) into Holds
!insert (s, b1) into Holds
!b2.colour := #green
!s.grid := Sequence{Sequence{1}, Sequence{2, 3}}
!s.pair := Tuple{n = 1, cs = Set{#red}}
!s.at := Point(1, -2)
!s.weights := Bag{0.5, 0.5}
!s.best := b2
"""


def load_model_and_graph(path, diagnostics):
    model = read_model(path, diagnostics)
    assert not diagnostics.errors, "\n".join(map(str, diagnostics))
    instance = load_instance(model, path, None, diagnostics)
    assert instance, "\n".join(map(str, diagnostics))
    return model, instance.graph


def convert_through(path, *names):
    """Convert a model through the files `names`, and return the last path and the warnings."""
    diagnostics = Diagnostics()
    for name in names:
        target = path.with_name(name)
        for file, text in convert_model(
            *load_model_and_graph(path, Diagnostics()), target, diagnostics
        ).items():
            file.write_text(text, encoding="utf-8")
        path = target
    return path, [warning.message for warning in diagnostics]


@pytest.mark.parametrize("names", [["a.xmi"], ["a.use"], ["a.uml", "b.use"]])
def test_round_trip_preserves_types_values_links_and_behavior(tmp_path, names):
    (tmp_path / "rich.use").write_text(RICH)
    (tmp_path / "rich.soil").write_text(SCRIPT)
    path, warnings = convert_through(tmp_path / "rich.use", *names)
    model, graph = load_model_and_graph(path, Diagnostics())
    assert warnings == []
    assert write_soil(graph) == write_soil(
        load_model_and_graph(tmp_path / "rich.use", Diagnostics())[1]
    )
    session = ShellSession(model, graph)
    assert session.check() == {"Shelf::Light": False, "Box::Apart": True}
    session.execute("s := Shelf.byUseId('top'); n := s.pick(5)")
    assert str(session.evaluate("n")) == "1 : Integer"
    assert str(session.evaluate("s.boxes")) == "OrderedSet{b2,b1} : OrderedSet(Box)"
    assert session.evaluate("s.label").value == "it's <&>"
    marks = model.classes[1].operations[0].marks
    assert (marks["Choose"].values["n"].text, marks["Other"].values["note"].text) == (
        "Sequence{1..2}",
        'say "hi"',
    )


def test_use_corpus_round_trips_through_xmi_with_same_summary(corpus, tmp_path):
    rows = map(json.loads, (corpus / "use" / "models.jsonl").read_text().splitlines())
    for row in [entry for entry in rows if entry["valid"]][::5]:
        model = original = read_model(corpus / "use" / row["file"], Diagnostics())
        if model.imported:
            continue
        for target in (tmp_path / "a.xmi", tmp_path / "b.use"):
            diagnostics = Diagnostics()
            target.write_text(
                convert_model(model, None, target, Diagnostics())[target], encoding="utf-8"
            )
            model = read_model(target, diagnostics)
            assert not diagnostics.errors, row["file"]
        assert summarize_model(model) == summarize_model(original), row["file"]


def test_flat_machine_behaviors_become_use_operation_bodies(tmp_path):
    transitions = build_transition("Off", "On", "go", "a == 0", "a++") + build_transition(
        "On", "Off", "go", effect="a *= 5"
    )
    marks = '["Pump::a"]\ninit = 0'
    read_valid_sample(
        tmp_path, build_pump(transitions, off_content=build_opaque("exit", "a += 2")), marks
    )
    path, warnings = convert_through(tmp_path / "plant.xmi", "flat.use")
    session = ShellSession(*load_model_and_graph(path, Diagnostics()))
    session.execute("pump.go(); pump.go()")
    assert (session.evaluate("pump.a").value, warnings) == (15, [])


def test_unrepresentable_constructs_report_warnings(tmp_path):
    model = read_valid_sample(tmp_path, build_pump(build_transition("Off", "On")))
    diagnostics = Diagnostics()
    assert "psm" not in write_use(model, diagnostics)
    assert "USE has no completion transitions" in next(iter(diagnostics)).message
    (tmp_path / "m.use").write_text(
        """model M class A operations go() begin end statemachines psm S states i:initial x y
        transitions i -> x x -> y { go() } end end
        association L between A[0,2] role p A[*] role q end"""
    )
    (tmp_path / "m.soil").write_text("!new A('a')\n!a.go()")
    warning_text = " ".join(convert_through(tmp_path / "m.use", "m.xmi")[1])
    for loss in ("no gaps in a multiplicity", "`a` has left the initial state", "will be applied"):
        assert loss in warning_text


def test_override_that_use_forbids_reports_warning(tmp_path):
    operation_template = (
        '<ownedOperation name="take"><ownedParameter name="x" type="{}"/></ownedOperation>'
    )
    content = build_element("Class", "A", operation_template.format("A"))
    content += build_element(
        "Class", "B", '<generalization general="A"/>' + operation_template.format("B")
    )
    convert_model(
        read_valid_sample(tmp_path, build_xmi(content)),
        None,
        tmp_path / "m.use",
        diagnostics := Diagnostics(),
    )
    (warning,) = diagnostics
    assert "needs an edit: `B::take` does not match" in warning.message


def test_unknown_target_suffix_reports_error(tmp_path):
    diagnostics = Diagnostics()
    assert (
        convert_model(
            read_valid_sample(tmp_path, build_pump("")), None, tmp_path / "a.txt", diagnostics
        )
        == {}
    )
    assert ".use, .xmi or .uml" in diagnostics.errors[0].hint


def test_committed_profile_matches_mark_kinds(models):
    text = (models / "profile" / "umlrl.profile.uml").read_text(encoding="utf-8")
    assert text == write_profile()
    root = etree.fromstring(text.encode())
    assert root.xpath("packagedElement[ownedAttribute]/@name") == list(MARK_KINDS)


def test_festo_xmi_has_no_dangling_references(models):
    root = etree.parse(models / "festo" / "festo.xmi")
    ids = root.xpath("//@*[local-name() = 'id']")
    keys = "type association memberEnd source target event operation classifier instance references"
    references = [node.get(key, "") for node in root.iter() for key in keys.split()]
    assert len(ids) == len(set(ids))
    assert {
        xmi_id for value in references for xmi_id in value.split() if "://" not in xmi_id
    } <= set(ids)


def test_festo_xmi_instance_matches_festo_soil(models, tmp_path):
    isolated_path = shutil.copy(models / "festo" / "festo.xmi", tmp_path / "festo.xmi")
    scripts = [
        write_soil(load_model_and_graph(path, Diagnostics())[1])
        for path in (isolated_path, models / "festo" / "festo.use")
    ]
    assert scripts[0] == scripts[1]
    assert scripts[0].count("\n") == 5


@pytest.mark.parametrize("suffix", [".use", ".xmi"])
def test_anonymous_condition_stays_distinct_from_one_named_pre1(tmp_path, suffix):
    text = "model M class A operations f() pre pre1: true pre: true post: true end"
    model = read_valid_sample(tmp_path, text, name="m.use")
    ((target, content),) = convert_model(
        model, None, tmp_path / f"copy{suffix}", Diagnostics()
    ).items()
    for candidate in (model, read_valid_sample(tmp_path, content, name=target.name)):
        (operation,) = candidate.classes[0].operations
        conditions = [*operation.preconditions, *operation.postconditions]
        assert [
            (condition.name, condition.anonymous, operation.get_condition_label(condition))
            for condition in conditions
        ] == [
            ("pre1", False, "pre1"),
            ("pre2", True, "f pre2"),
            ("post1", True, "f post1"),
        ]


def start_converted_session(directory, text, soil, suffix):
    """Convert a model with its script to the format `suffix`, and start a session on the result."""
    (directory / "m.use").write_text(text, encoding="utf-8")
    (directory / "m.soil").write_text(soil, encoding="utf-8")
    copy, _ = convert_through(directory / "m.use", f"copy{suffix}")
    return ShellSession(*load_model_and_graph(copy, Diagnostics()))


@pytest.mark.parametrize("suffix", [".use", ".xmi"])
@pytest.mark.parametrize("text", ['"quoted"', "'quoted'", "a\\b\r\nc", "\ufffd", "", "null"])
def test_string_literal_round_trips(tmp_path, suffix, text):
    literal = "'" + "".join(f"\\u{ord(char):04x}" for char in text) + "'"
    model = f"""model M class A attributes s : Sequence(Sequence(String)); t : String
    u : String init: {literal}
    operations f() begin self.t := {literal} end end"""
    script = f"!new A('a')\n!a.s := Sequence{{Sequence{{{literal}}}}}"
    session = start_converted_session(tmp_path, model, script, suffix)
    session.execute("a.f()")
    assert session.evaluate("a.s->first()->first()").value == text
    assert session.evaluate("Sequence{a.t, a.u}").value.items == (text, text)


def test_data_type_preserves_constructor_and_derived_fields(tmp_path):
    model = """model M
    dataType Flat attributes twice : Integer derive: 2 * x operations Flat(x : Integer) end
    dataType Deep < Flat operations Deep(z : Integer, x : Integer)(x) end
    class A attributes p : Deep; q : Deep operations f() begin self.q := Deep(3, 4) end end"""
    session = start_converted_session(tmp_path, model, "!new A('a')\n!a.p := Deep(1, 2)", ".use")
    session.execute("a.f()")
    parts = session.evaluate("Sequence{a.p.z, a.p.x, a.q.z, a.q.x, a.q.twice}")
    assert parts.value.items == (1, 2, 3, 4, 8)


@pytest.mark.parametrize("suffix", [".use", ".xmi"])
def test_query_defined_by_postcondition_round_trips(tmp_path, suffix):
    specification = build_opaque("specification", "-- a = b\n(result = 1 + 2)", "OCL")
    result = '<ownedParameter direction="return"><type href="types#Integer"/></ownedParameter>'
    query = (
        f'<ownedOperation name="f" isQuery="true"><postcondition>{specification}</postcondition>'
    )
    model = read_valid_sample(
        tmp_path, build_xmi(build_element("Class", "A", f"{query}{result}</ownedOperation>"))
    )
    ((target, content),) = convert_model(
        model, None, tmp_path / f"copy{suffix}", Diagnostics()
    ).items()
    session = ShellSession(read_valid_sample(tmp_path, content, name=target.name))
    session.execute("new A('a')")
    assert session.evaluate("a.f()").value == 3


def test_same_named_states_of_two_machines_stay_distinct(tmp_path):
    machine = "psm {} states s : initial  a  b transitions s -> {} end"
    model = f"""model M class A attributes seen : Boolean
    operations look() begin self.seen := self.oclIsInState(Two::b) end
    statemachines {machine.format("One", "a")} {machine.format("Two", "b")} end"""
    session = start_converted_session(tmp_path, model, "!new A('o')", ".use")
    session.execute("o.look()")
    assert session.evaluate("o.seen").value is True


def test_mark_not_applicable_to_trigger_reports_warning(tmp_path):
    read_valid_sample(
        tmp_path, build_pump(build_transition("Off", "On", "go")), '["Pump::go"]\nInternal = true'
    )
    path, warnings = convert_through(tmp_path / "plant.xmi", "copy.xmi")
    assert warnings == ["`Pump::go` is only a trigger, so its @Internal is left out"]
    assert load_model_and_graph(path, Diagnostics())[0].classes[0].operations[0].marks == {}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Set{self}->closure(next)->size()", 2),
        ("Set{self}->closure(x | x.next.oclAsSet())->size()", 1),
        ("if true or true xor true then 1 else 0 endif", 1),
        ("if true xor true or (false or true) then 1 else 0 endif", 1),
    ],
)
def test_use_ocl_preserves_semantics_in_standard_dialect(tmp_path, text, expected):
    model = f"""model M class A attributes next : A; n : Integer operations
    f() : Integer = {text}
    g() begin declare i : Integer; i := {text.replace("(next", "(x | x.next")}; self.n := i end
    end constraints context one : A inv same: ({text.replace("self", "one")}) = {expected}"""
    session = start_converted_session(tmp_path, model, "!new A('a')", ".xmi")
    session.execute("a.g()")
    assert session.evaluate("Sequence{a.f(), a.n}").value.items == (expected, expected)
    same = session.model.classes[0].invariants[0].condition.expression
    assert (
        session.interpreter.evaluate_expression(same, {"self": session.graph.objects_by_name["a"]})
        is True
    )


@pytest.mark.parametrize("target", ["(if true then self else null endif)", "(Tuple{a = self}).a"])
def test_statement_preserves_leading_parentheses(tmp_path, target):
    model = f"model M class A attributes n : Integer operations f() begin {target}.n := 3 end end"
    session = start_converted_session(tmp_path, model, "!new A('a')", ".use")
    session.execute("a.f()")
    assert session.evaluate("a.n").value == 3


@pytest.mark.parametrize("call", ["flatten()", "collect(x | x)"])
def test_partial_flatten_reports_warning(tmp_path, call):
    text = "model M class A operations f() : Integer = Set{Set{Set{1, 2}}}->%s->size() end"
    (tmp_path / "m.use").write_text(text % call)
    assert convert_through(tmp_path / "m.use", "m.xmi")[1] == [
        "USE flattens one level of these nested collections, but UML flattens all"
    ]
