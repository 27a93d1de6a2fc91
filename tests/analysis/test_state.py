"""Which objects there are, which of their features are variables, and with what ranges."""

import numpy as np
import pytest

import umlrl
from umlrl.pipeline.artifacts import ModelSource
from umlrl.pipeline.build import build_model


def test_default_instance_satisfies_lower_bounds(inline_model):
    plant = inline_model("""model M
        abstract class Part attributes on : Boolean end
        class CoolingFan < Part end
        class Rack attributes level : Integer end
        association Has between Rack[1] role rack CoolingFan[2..3] role fans end
        constraints context Rack inv: fans->forAll(on) and level >= 1 and level <= 3""")
    assert len([name for name in plant.variables if name.endswith(".on")]) == 2
    assert plant.variables["rack.level"] == "1..3"
    assert all(name.startswith(("coolingFan", "rack.")) for name in plant.variables)


def test_only_writable_features_are_variables_per_object(inline_model):
    plant = inline_model(
        """model M
        class Lamp attributes lit : Boolean; watts : Integer; hot : Boolean derive: lit end
        class Switch operations flip() begin self.lamp.lit := not self.lamp.lit end end
        association Feeds between Switch[0..1] role switch Lamp[1] role lamp end
        constraints context Lamp inv: hot""",
        "!new Lamp('a'); new Lamp('b'); new Switch('s'); insert (s, b) into Feeds; a.lit := true",
    )
    assert list(plant.variables) == ["b.lit"]


@pytest.mark.parametrize(
    ("left", "right", "names"),
    [
        ("[0..1]", "[*]", ["b.left"]),
        ("[*]", "[0..1]", ["a.right"]),
        ("[0..1]", "[0..1]", ["a.right"]),
        ("[*]", "[*]", ["a.right"]),
    ],
)
def test_association_is_stored_at_one_end(inline_model, left, right, names):
    text = f"""model M
        class A operations join(other : B) post: right->includes(other) end
        class B operations leave(other : A) post: left->excludes(other) end
        association Pairs between A{left} role left B{right} role right end
        constraints context B @Goal() inv: left->notEmpty()"""
    plant = inline_model(text, "!new A('a'); new B('b')")
    assert list(plant.variables) == names
    empty = [] if left == right == "[*]" else None
    assert plant.reset_to()[names[0]] == empty
    plant.step("a.join(b)")
    assert plant.terminated
    assert plant[names[0]] in ("a", "b", ["b"])
    plant.step("b.leave(a)")
    assert plant[names[0]] == empty


UNSET = """model M
    enum Gear { low, high }
    class Car
    attributes
      on : Boolean; gear : Gear; miles : Integer; heat : Real
      @Range(min="2", max="6") seats : Integer
    operations
      go() begin
        self.on := true; self.gear := Gear::high; self.miles := 1; self.heat := 1; self.seats := 3
      end
    end
    constraints context Car inv: on"""


def test_undefined_variable_gets_default_value_with_note(inline_model):
    plant = inline_model(UNSET)
    assert list(plant.reset_to().env.state.values()) == [False, "low", 0, 0.0, 2]
    notes = [diagnostic.message for diagnostic in build_model(ModelSource(plant.path)).diagnostics]
    assert "`Car::seats` is undefined in the instance, so it starts at car.seats = 2" in notes


def test_observation_scales_numbers_and_one_hot_encodes_other_values(inline_model):
    env = inline_model(UNSET).env
    state = {"car.on": True, "car.gear": "high", "car.miles": 7, "car.heat": -2.5, "car.seats": 3}
    observation, _ = env.reset(options={"state": state})
    assert observation.dtype == np.float32
    assert observation.tolist() == [0, 1, 0, 1, 7, -2.5, 0.25]


def test_out_of_range_state_is_rejected(inline_model):
    with pytest.raises(umlrl.ModelError, match=r"car\.seats can't be 7: its range is 2\.\.6"):
        inline_model(UNSET).reset_to(car_seats=7)
    with pytest.raises(umlrl.ModelError, match=r"in the instance, car\.seats can't be 9"):
        inline_model(UNSET, "!new Car('car'); car.seats := 9")


@pytest.mark.parametrize(
    ("mark", "event", "span"),
    [
        ("", "", "1..4"),
        ("@Goal()", "", "any Integer"),
        ("", '@Event(probability="0.5") drift() post: n = n@pre + 1', "any Integer"),
    ],
)
def test_invariants_bound_integer_that_no_event_writes(inline_model, mark, event, span):
    plant = inline_model(f"""model M
        class A attributes n : Integer init: 1; most : Integer init: 5
        operations up() post: n = n@pre + 1
        {event} end
        constraints context A {mark} inv: 0 < n and n < most""")
    assert plant.variables == {"a.n": span}


def test_integer_overflow_is_an_error(inline_model):
    plant = inline_model("""model M
        class A attributes n : Integer init: 3000000000
        operations @Event() square() begin self.n := self.n * self.n end end""").reset_to()
    plant.step()
    assert plant["a.n"] == 9 * 10**18
    with pytest.raises(umlrl.ModelError, match=r"(?s)64 bits.*a\.square\(\).*a\.n = 9000000000"):
        plant.step()


def test_sets_iterate_in_creation_order_or_by_value(inline_model):
    plant = inline_model(
        """model M
        class P attributes id : Integer; on : Boolean init: true
        operations off() post: not on end
        class A attributes first : Integer; least : Integer
        operations look()
          post: first = P.allInstances->select(on)->asSequence()->first().id
          post: least = P.allInstances->select(on).id->asSet()->asSequence()->first()
        end""",
        "!new P('z'); new P('y'); new P('x'); new A('a'); z.id := 5; y.id := 9; x.id := 7",
    ).reset_to(z_on=False)
    plant.step("a.look()")
    assert (plant["a.first"], plant["a.least"]) == (9, 7)


def test_link_sets_support_more_than_64_objects(inline_model):
    soil = "!new Hub('hub')\n" + "".join(f"!new Node('n{i}')\n" for i in range(130))
    plant = inline_model(
        """model M
        class Node end
        class Hub operations add(n : Node) pre: nodes->excludes(n) post: nodes->includes(n) end
        association Links between Hub[*] role hubs Node[0..2] role nodes end
        constraints context Hub
        @Goal() inv: nodes->includes(Node.allInstances->asSequence()->last())
        """,
        soil,
    ).reset_to()
    plant.step("hub.add(n70)")
    assert not plant.terminated and len(plant.list_valid_actions()) == 130
    plant.step("hub.add(n129)")
    assert plant.terminated and plant["hub.nodes"] == ["n70", "n129"]
    assert plant.list_valid_actions() == ["noAction"]


PRICED = """model M
    class Shop
    attributes
      @Parameter() price : Real init: 2
      @Parameter() open : Boolean init: true
    operations @Reward(value="price") sell() begin end pre: open
    end"""


def test_parameters_change_without_changing_model_hash(inline_model):
    default = inline_model(PRICED).reset_to()
    expensive = inline_model(PRICED, parameters={"shop.price": 7.5}).reset_to()
    assert (default.step("shop.sell()"), expensive.step("shop.sell()")) == (2, 7.5)
    assert default.plant.model_hash == expensive.plant.model_hash
    assert inline_model(
        PRICED, parameters={"shop.open": False}
    ).reset_to().list_valid_actions() == ["noAction"]
    with pytest.raises(umlrl.ModelError, match=r"Did you mean `shop\.price`"):
        inline_model(PRICED, parameters={"shop.prize": 1})


@pytest.mark.parametrize(
    ("marks", "guard", "warns"),
    [("", "true", True), ("", "n < 9", False), ('@Range(min="0")', "true", False)],
)
def test_unbounded_counter_gets_warning(model_file, marks, guard, warns):
    path = model_file(f"""model M
        class A attributes {marks} n : Integer init: 0
        operations clear() post: n = 0
          @Event() count() pre: {guard} post: n = n@pre + 1 end""")
    assert (
        any(
            "without bound" in diagnostic.message
            for diagnostic in build_model(ModelSource(path)).diagnostics
        )
        == warns
    )
