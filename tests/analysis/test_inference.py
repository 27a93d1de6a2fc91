"""Assumptions that close a class model, and the marks that confirm them."""

import random
import re

import pytest
from click.testing import CliRunner

import umlrl
from umlrl.cli import main
from umlrl.interpreter.values import EvaluationError
from umlrl.pipeline.artifacts import ModelSource
from umlrl.pipeline.build import build_model

REGISTRY = """model Registry
enum Kind {plain, gold}
dataType Spot operations Spot(x : Integer, y : Integer) end
class Member
attributes
  name : String; status : String init: 'new'; age : Integer; kind : Kind; active : Boolean
  tags : Set(String) init: Set{}; spot : Spot
operations
  enrol(aName : String, anAge : Integer)
    begin
      self.name := aName; self.age := anAge; self.kind := #plain; self.active := true;
      self.status := 'member'; WriteLine('welcome ' + aName)
    end
    pre: name.isUndefined and age.isUndefined and kind.isUndefined and active.isUndefined
    pre: anAge >= 18 and aName.size() > 0
  promote() begin self.kind := #gold; self.status := self.name.concat('!') end
    pre: active and age > 18 and status = 'member'
  tag(label : String) begin self.tags := self.tags->including(label) end pre: label <> ''
  move(to : Spot) begin self.spot := to end pre: to.x > to.y
  leave()
    begin self.name := null; self.age := null; self.kind := null; self.active := null end
    pre: active
end
constraints context Member @Goal() inv Gold: kind = #gold and name.substring(1, 1) = 'B'
"""

CLUB = """model Club
class Club
attributes fee : Integer; score : Integer; funds : Integer init: 0
operations
  admit(title : String)
    begin declare m : Member; m := new Member; m.title := title; insert (self, m) into Has end
  expel(ms : Set(Member)) begin destroy ms end
  charge() begin self.funds := self.funds + self.fee end
  gamble() post: score > score@pre
  found() : Integer post: result > funds
end
class Member attributes title : String end
association Has between Club[1] Member[*] end
constraints context Club inv Priced: fee > 20
"""

UNTYPED = """model Untyped class A attributes on : Boolean init: false
operations toggle(n : Integer, x : OclAny) post: on = not on@pre end"""

LENDING = """model Lending
class Reader operations borrow(b : Book) pre: b.reader->isEmpty() post: books->includes(b) end
class Book end
association Loan between Reader[0..1] Book[*] role books end"""

COUPLING = """model Coupling
class Plug attributes isMale : Boolean; partner : Plug
operations join(other : Plug) pre: isMale <> other.isMale post: partner = other end"""

RACKS = """model Racks
class Rack end
class Server attributes name : String end
association Holds between Rack[0..1] Server[*] end
association Peering between Server[*] role clients Server[*] role peers end
constraints context Server
  inv Housed: rack.isDefined
  inv Named: name.isDefined and Server.allInstances()->one(s | s.name = name)"""


def get_assumptions(path):
    build = build_model(ModelSource(path))
    assert not build.diagnostics.errors
    return {(assumption.kind, assumption.element): assumption for assumption in build.assumptions}


def get_arguments(plant, operation):
    return [re.search(r"\((.*)\)", x)[1] for x in plant.actions if f".{operation}(" in x]


@pytest.mark.parametrize(
    ("declaration", "expected"),
    [
        ("f(x : Integer) post: n = x", "0 1 2"),
        ("f(x : Integer) pre: x > 40 post: n = x", "41"),
        ("f(x : Integer) begin if x + 5 <= 20 then self.n := 1 end end", "1 15 16"),
        ("f(x : Integer) begin if 20 - 2 * x < 0 then self.n := 1 end end", "1 10 11"),
        ("f(x : Integer) pre: Set{10, 50}->includes(x) post: n = 1", "10 50"),
        (
            "f(x : Integer) pre: isHot(x) post: n = 1 isHot(t : Integer) : Boolean = t > 90",
            "1 90 91",
        ),
        ("f(x : Integer) post: n = x constraints inv: n < 100", "1 99 100"),
        ("f(x : Real) pre: 0 < x and x < 1 post: n = 1", "0.5"),
        ("f(x : String) begin if x = 'on' then self.n := 1 end end", "'on' 'Alpha'"),
        ("f(x : String) pre: x = 'on' or x = 'off' post: n = 1", "'on' 'off'"),
        (
            "f(x : Set(Boolean)) pre: x->notEmpty() post: n = 1",
            "Set{false} Set{false,true} Set{true}",
        ),
        ("f(x : Tuple(a : Integer)) pre: x.a >= 7 post: n = 1", "Tuple{a=7}"),
    ],
)
def test_inferred_argument_takes_boundary_values(inline_model, declaration, expected):
    plant = inline_model(f"model M class A attributes n : Integer operations {declaration} end")
    assert get_arguments(plant, "f") == expected.split()


def test_inferred_argument_covers_transition_guards(inline_model):
    plant = inline_model("""model M class A operations coin(value : Integer) begin end
        statemachines psm P states i : initial low high transitions i -> low
          low -> low { [value < 50] coin() } low -> high { [value >= 50] coin() }
        end end""").reset_to()
    assert get_arguments(plant, "coin") == ["1", "49", "50"]
    plant.step("a.coin(50)")
    assert plant["a.P"] == "high"


def test_combinations_of_inferred_arguments_are_capped(inline_model):
    parameters = ", ".join(f"p{index} : Integer" for index in range(12))
    plant = inline_model(f"""model M class A attributes n : Integer operations
        f({parameters}, year : Integer) pre: 1000 <= year and year <= 3000 post: n = p0 end""")
    assert 32 < len(get_arguments(plant, "f")) <= 64


def test_closed_model_gets_no_assumption(model_file):
    path = model_file("""model M class A attributes n : Integer; limit : Integer; label : String
        operations f(x : Integer) pre: 1 <= x and x <= 3 and (n.isUndefined or n < limit or x = 1)
        post: n = x end""")
    assert get_assumptions(path) == {}


@pytest.mark.parametrize("seed", range(3))
def test_encoded_attributes_agree_with_the_interpreter(inline_model, seed):
    plant, rng = inline_model(REGISTRY).reset_to(), random.Random(seed)
    session, called = umlrl.Session(plant.path), set()
    session.execute("new Member('member')")
    for _ in range(150):
        action = rng.choice(rng.choice([plant.actions, plant.list_valid_actions()])[1:])
        try:
            session.execute(re.sub(r"Spot\{x=(\d+), y=(\d+)\}", r"Spot(\1, \2)", action))
        except EvaluationError:
            assert action not in plant.list_valid_actions()
            continue
        assert action in plant.list_valid_actions()
        plant.step(action)
        called.add(re.search(r"\.(\w+)", action)[1])
        for name in ("name", "status", "age", "active"):
            is_defined = plant.env.state.get(f"member.{name}.defined", True)
            actual = plant[f"member.{name}"] if is_defined else None
            assert actual == session.evaluate(f"member.{name}").value
        assert str(session.evaluate("member.tags")).startswith(plant["member.tags"])
        assert plant.terminated == session.check()["Member::Gold"]
    assert called == {"enrol", "promote", "tag", "move", "leave"}


def test_encoded_attributes_agree_between_cpython_and_kernel(model_file):
    path, rng = model_file(REGISTRY), random.Random(0)
    envs = [umlrl.make(path, compiled=is_compiled) for is_compiled in (False, True)]
    for env in envs:
        env.reset(seed=0)
    for _ in range(100):
        action = rng.choice([i for i, is_valid in enumerate(envs[0].action_masks()) if is_valid])
        interpreted, compiled = ((env.step(action)[1:3], env.state) for env in envs)
        assert interpreted == compiled


def test_range_values_reject_any_other_value(inline_model):
    plant = inline_model("""model M
        class A attributes @Range(values="Set{'a', 'aa'}") s : String init: 'a'
        operations grow() post: s = s@pre.concat('a') end""").reset_to()
    plant.step("a.grow()")
    assert (plant["a.s"], plant.list_valid_actions()) == ("aa", ["noAction"])


def test_underdetermined_string_and_real_are_sampled(inline_model):
    plant = inline_model("""model M class A attributes s : String init: 'x'; r : Real init: 1
        operations flip() post: s <> s@pre and Set{'x', 'y', 'z'}->includes(s)
        rise() post: r > r@pre end""").reset_to()
    assert plant.enumerate_outcomes("a.flip()", "a.s") == {"y": 0.5, "z": 0.5}
    assert plant.enumerate_outcomes("a.rise()", "a.r") == {"2.0": 1}


def test_pool_range_constant_omission_and_task_are_assumed(inline_model):
    plant = inline_model(CLUB).reset_to()
    assert set(get_assumptions(plant.path)) == {
        ("pool", "Member"),
        ("string", "Member::title"),
        ("value", "Club::fee"),
        ("value", "Club::score"),
        ("argument", "Club::admit"),
        ("argument", "Club::expel(ms)"),
        ("omission", "Club::found"),
        ("task", "Task"),
    }
    assert plant.enumerate_outcomes("club.gamble()", "club.score") == dict.fromkeys(
        range(1, 11), 0.1
    )
    assert "club.expel(Set{member1})" not in plant.list_valid_actions()
    for action in ("club.charge()", "club.admit('Bravo')", "club.admit('Alpha')"):
        plant.step(action)
    assert (plant["club.funds"], plant["member1.title"]) == (21, "Bravo")
    assert "club.admit('Alpha')" not in plant.list_valid_actions()
    plant.step("club.expel(Set{member1})")
    assert (plant["member1.exists"], plant["member1.title"]) == (False, None)


def test_postcondition_about_a_new_object_creates_it(inline_model):
    plant = inline_model("""model M
        class Shop operations
          stock(n : Integer) pre: 1 <= n and n <= 2
            post: items->exists(i | i.oclIsNew() and i.oclIsTypeOf(Tool) and i.size = n)
          open() : Shop post: result.oclIsNew() post: result.parent = self
        end
        abstract class Item attributes size : Integer end
        class Tool < Item end
        association Has between Shop[1] Item[*] role items end
        association Chain between Shop[0..1] role parent Shop[*] role branches end""").reset_to()
    plant.step("shop.open()")
    plant.step("shop1.stock(2)")
    expected = {"shop1.parent": "shop", "tool1.shop": "shop1", "tool1.size": 2}
    assert plant.env.state.items() >= (expected | {"tool2.exists": False}).items()


def test_objects_that_a_role_gains_are_created(inline_model):
    plant = inline_model("""model M class Hub operations
          grow() post: (spokes - spokes@pre)->size() = 2
            post: (spokes - spokes@pre)->forAll(s | s.oclIsNew() and s.length = 7)
        end
        class Spoke attributes length : Integer end
        association Has between Hub[0..1] Spoke[*] role spokes end""").reset_to()
    plant.step("hub.grow()")
    assert [(plant[f"spoke{n}.hub"], plant[f"spoke{n}.length"]) for n in (1, 2)] == [("hub", 7)] * 2


def test_unread_argument_with_no_values_is_null(inline_model):
    plant = inline_model(UNTYPED).reset_to()
    assert get_arguments(plant, "toggle") == ["0, null", "1, null", "2, null"]
    plant.step("a.toggle(1, null)")
    assert plant["a.on"] is True


def test_optional_links_are_left_out_if_an_operation_needs_a_free_object(inline_model):
    plant = inline_model(LENDING).reset_to()
    assert get_assumptions(plant.path)["instance", "Task"].tables == {"Task": {"links": "required"}}
    assert plant["book.reader"] is None
    plant.step("reader.borrow(book)")
    assert plant["book.reader"] == "reader"


def test_objects_are_doubled_and_differ_if_a_precondition_needs_that(inline_model):
    plant = inline_model(COUPLING).reset_to()
    assert set(get_assumptions(plant.path)) == {("instance", "Task"), ("value", "Plug::isMale")}
    assert "plug.join(plug)" not in plant.list_valid_actions()
    plant.step("plug.join(plug2)")
    assert plant["plug.partner"] == "plug2"


def test_associations_between_the_same_classes_get_different_partners(inline_model):
    plant = inline_model("""model M
        class Pump operations swap() post: source = sink@pre and sink = source@pre end
        class Tank end
        association From between Pump[*] role drains Tank[1] role source end
        association To between Pump[*] role feeds Tank[1] role sink end""").reset_to()
    assert (plant["pump.source"], plant["pump.sink"]) == ("tank", "tank2")
    plant.step("pump.swap()")
    assert (plant["pump.source"], plant["pump.sink"]) == ("tank2", "tank")


def test_agent_sets_links_and_strings_of_a_model_with_no_effect(inline_model):
    plant = inline_model(RACKS).reset_to()
    assert {element for kind, element in get_assumptions(plant.path) if kind == "action"} == {
        "Server::name",
        "Server::rack",
        "Server::peers",
    }
    assert "server.peers.add(server)" not in plant.list_valid_actions()
    for action in (
        "server.name.set('Alpha')",
        "server2.name.set('Bravo')",
        "server.rack.set(rack2)",
        "server.peers.add(server2)",
    ):
        plant.step(action)
    expected = {"server2.name": "Bravo", "server.rack": "rack2", "server.peers": ["server2"]}
    assert plant.env.state.items() >= expected.items()
    # Each would break an invariant that holds.
    assert {"server2.name.set('Alpha')", "server.rack.clear()"}.isdisjoint(
        plant.list_valid_actions()
    )
    plant.step("server.peers.remove(server2)")
    assert plant["server.peers"] == []


def test_singleton_is_not_doubled(inline_model):
    plant = inline_model("""model M class Site attributes name : String end class Line end
        association Has between Site[0..1] Line[*] end
        constraints context Site inv: Site.allInstances()->size() = 1 inv: name.isDefined""")
    assert set(plant.reset_to().env.state) == {"site.name", "line.site"}


@pytest.mark.parametrize("mark", ['@Task(start="instance")', '@Task(links="all")'])
def test_task_that_fixes_the_instance_gets_no_variant(model_file, mark):
    assert get_assumptions(model_file(f"{mark} {LENDING}")) == {}


def test_omission_includes_callers_and_never_applies_to_an_event(model_file):
    text = """model M class A attributes n : Integer; x : OclAny operations
        store() begin self.x := 1 end  {mark} relay() begin self.store() end
        count() post: n = 1 end"""
    omitted = get_assumptions(model_file(text.format(mark="")))
    assert set(omitted) == {("omission", "A::store"), ("omission", "A::relay")}
    assert "`A::x : OclAny` can't change" in omitted["omission", "A::relay"].message
    with pytest.raises(umlrl.ModelError, match="can't change"):
        umlrl.make(model_file(text.format(mark="@Event()")))


@pytest.mark.parametrize(
    "text", [REGISTRY, CLUB, UNTYPED, LENDING, COUPLING, RACKS], ids=lambda text: text.split()[1]
)
def test_init_confirms_every_assumption_and_preserves_behavior(model_file, text):
    def record_trajectory():
        env, rng = umlrl.make(path, compiled=False), random.Random(0)
        env.reset(seed=0)
        trajectory = [env.action_names]
        for _ in range(60):
            action = rng.choice([i for i, is_valid in enumerate(env.action_masks()) if is_valid])
            trajectory.append((env.step(action)[1:3], dict(env.state)))
        return trajectory

    path = model_file(text)
    expected = record_trajectory()
    result = CliRunner().invoke(main, ["init", str(path)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    assert get_assumptions(path) == {}
    assert record_trajectory() == expected


def test_exports_read_and_write_encoded_attributes(model_file):
    path = model_file("""model M class A attributes name : String; age : Integer operations
        init(aName : String) pre: age.isUndefined post: name = aName and age = 0
        grow() pre: age < 1 post: age = age@pre + 1
        constraints @Goal() inv Done: name = 'Zed' and age = 1 end""")
    CliRunner().invoke(main, ["init", str(path)], catch_exceptions=False)
    script = path.with_name("run.soil")
    script.write_text(umlrl.export(path, "soil"), encoding="utf-8")
    assert "!a.name := 'Zed'" in script.read_text("utf-8")
    rules = path.with_name("policy.ocl")
    rules.write_text(umlrl.export(path, "ocl"), encoding="utf-8")
    session = umlrl.Session(path, ocl=rules)
    session.execute("new A('a')")
    assert session.evaluate("a.policy()").value == "a.init('Zed')"
    session.execute("a.name := 'Zed'; a.age := 0")
    assert session.evaluate("a.policy()").value == "a.grow()"
