"""Test loading instances from scripts, and building default instances."""

import random

import pytest
from drill_model import DRILL_MODEL, load_model, load_model_text
from frontend.readers.samples import build_pump, build_transition, read_valid_sample

from umlrl.frontend.instances import load_instance
from umlrl.frontend.session import ShellSession
from umlrl.ir.diagnostics import Diagnostics


def load_with_scripts(directory, model=DRILL_MODEL, **scripts):
    for name, text in scripts.items():
        (directory / f"{name}.soil").write_text(text, "utf-8")
    model, diagnostics = load_model_text(directory, model)
    return load_instance(model, directory / "m.use", None, diagnostics), list(diagnostics)


def test_festo_script_loads_and_satisfies_invariants(models):
    path = models / "festo" / "festo.use"
    model, diagnostics = load_model(path)
    loaded = load_instance(model, path, None, diagnostics)
    assert (list(diagnostics), loaded.origin) == ([], "festo.soil")
    session = ShellSession(model, loaded.graph)
    assert all(session.check().values())
    session.execute("line.order()")
    assert [name for name, is_satisfied in session.check().items() if not is_satisfied] == [
        "Line::ModeFitsDemand"
    ]


SCRIPT = """open m.use
-- it's a comment
!create l : Line  -- so is this
/* !new Drill('hidden')
*/
read drills.soil
?l.drills
\\
!for d in Drill.allInstances() do
   insert (l, d) into Has
 end
.
!if true then
  l.load := '/* -- */'.size()
end
check -d
quit
!new Drill('late')
"""


def test_script_supports_comments_includes_and_multiline_commands(tmp_path):
    loaded, diagnostics = load_with_scripts(
        tmp_path, m=SCRIPT, drills="!new Drill('b')\n!!new Drill('a')"
    )
    assert diagnostics == []
    line, *drills = loaded.graph.objects
    assert [drill.name for drill in drills] == ["b", "a"]
    assert loaded.graph.get_linked_objects(line, line.cls.get_all_roles()["drills"]) == drills
    assert list(line.values.values()) == [8]
    assert loaded.files == [str(tmp_path / "m.soil"), str(tmp_path / "drills.soil")]


def test_script_reports_all_errors_without_follow_up_errors(tmp_path):
    script = """!new Dril('a')
    !a.wear := 1
    new Line
    !new Drill('b')
    !b.run(0)
    undo
    open none.soil
    open m.soil
    """
    loaded, diagnostics = load_with_scripts(tmp_path, m=script)
    assert loaded is None
    assert [
        (error.location.line, error.message.partition(str(tmp_path))[0]) for error in diagnostics
    ] == [
        (1, "there is no type `Dril`"),
        (3, "unknown command `new`"),
        (5, "precondition Drill::run::positive is false"),
        (6, "the command `undo` is not supported in an instance"),
        (7, "there is no file "),
        (8, "m.soil is opened again while it is being read"),
    ]


@pytest.mark.parametrize("prefix", ["", "reset\n"])
def test_script_defers_completion_events_before_and_after_reset(tmp_path, prefix):
    model = read_valid_sample(tmp_path, build_pump(build_transition("Off", "On")))
    script = tmp_path / "start.soil"
    script.write_text(f"{prefix}!new Pump('p')")
    loaded = load_instance(model, tmp_path / "plant.xmi", script, Diagnostics())
    assert ShellSession(model, loaded.graph).evaluate("p.oclIsInState(Off)").value is True


def test_structure_violation_reports_warning(tmp_path):
    script = (
        "!create k, l : Line; create a : Drill\n!insert (k, a) into Has\n!insert (l, a) into Has"
    )
    loaded, diagnostics = load_with_scripts(tmp_path, m=script)
    assert loaded is not None
    assert [warning.message for warning in diagnostics] == [
        "in the instance, `a.line` has 2 objects, but must have 0..1",
        "in the instance, `a` is a part twice, of `k` and of `l`",
    ]


def test_default_instance_meets_lower_bounds(tmp_path):
    text = """model M class Line end abstract class Tool end class Drill < Tool end class Bit end
    association R between Line[1] Tool[2] end association S between Drill[1] Bit[2..*] end"""
    loaded, diagnostics = load_with_scripts(tmp_path, text)
    assert diagnostics == []
    names = [obj.name for obj in loaded.graph.objects]
    assert names == ["line", "drill", "drill2", "bit", "bit2", "bit3", "bit4"]


@pytest.mark.parametrize("seed", range(30))
def test_default_instance_satisfies_chained_multiplicities(tmp_path, seed):
    rng = random.Random(seed)
    text = "model M class C0 end"
    for n in range(3):
        near_bounds = rng.choice(["1", "0..1", "*", "1..*"])
        far_bounds = rng.choice(["1", "2", "3..*", "2..4", "*"])
        ends = f"C{n}[{near_bounds}] C{n + 1}[{far_bounds}]"
        text += f" class C{n + 1} end association R{n} between {ends} end"
    loaded, diagnostics = load_with_scripts(tmp_path, text)
    assert diagnostics == []
    assert all(
        loaded.graph.get_link_tuples(association) for association in loaded.graph.model.associations
    )


@pytest.mark.parametrize("seed", range(40))
def test_default_instance_links_no_object_to_itself(tmp_path, seed):
    rng = random.Random(seed)
    first, second = (rng.choice(["0..1", "1", "*", "1..*", "2"]) for _ in range(2))
    ends = rng.choice(["A A", "A B", "B A"]).split()
    loaded, _ = load_with_scripts(
        tmp_path,
        f"""model M class A end class B < A end
        association R between {ends[0]}[{first}] role p {ends[1]}[{second}] role q end""",
    )
    far = loaded.graph.model.associations[0].ends[1]
    for obj in loaded.graph.get_instances(far.opposite.participant):
        assert obj not in loaded.graph.get_linked_objects(obj, far)


def test_default_instance_adds_second_object_for_reflexive_parameter(tmp_path):
    loaded, _ = load_with_scripts(
        tmp_path,
        """model M class P operations marry(other : P) post: wife = other end
        association R between P[0..1] role husband P[0..1] role wife end""",
    )
    assert [obj.name for obj in loaded.graph.objects] == ["p", "p2"]
