"""Which actions there are, when they are valid, and what they do."""

import pytest

from umlrl.analysis import calls
from umlrl.pipeline.artifacts import ModelSource
from umlrl.pipeline.build import build_model

OBJECTS = "!new Arm('a'); new Welder('w'); new Arm('b'); new Cell('cell')"


def test_actions_are_ordered_by_class_then_object_then_argument(inline_model):
    plant = inline_model(
        """model M
        enum Fuel { oil, gas }
        class Arm
        attributes @Reconfigurable() @Range(min="0", max="1") speed : Integer
        operations
          grip(hard : Boolean, n : Integer) begin end pre: 1 <= n and n < 3
          @Internal() hidden() begin end
          asks() : Boolean = true
        end
        class Welder < Arm
        operations
          weld() begin end
          grip(hard : Boolean, n : Integer) begin end pre: n = 1
        end
        class Cell
        attributes @Reconfigurable() fuel : Fuel
        operations @Choose(k="Sequence{5, 3}") use(arm : Welder, k : Integer) begin end
        end""",
        OBJECTS,
    )
    grips = [f"({hard}, {n})" for hard in ("false", "true") for n in (1, 2)]
    assert plant.actions == [
        "noAction",
        *(f"a.grip{item}" for item in grips),
        *(f"w.grip{item}" for item in grips[::2]),
        *(f"b.grip{item}" for item in grips),
        *(f"{name}.speed.{verb}()" for name in "awb" for verb in ("increase", "decrease")),
        "w.weld()",
        *("cell.use(w, 5)", "cell.use(w, 3)", "cell.fuel.set(oil)", "cell.fuel.set(gas)"),
    ]


def test_attributes_are_reconfigurable_in_model_without_operations(inline_model):
    plant = inline_model("""model M
        enum Fuel { oil, gas }
        class Burner
        attributes
          on : Boolean; fuel : Fuel; n : Integer; heat : Real; twice : Integer derive: 2 * n
        end
        constraints context Burner inv: 0 <= n and n <= 2 inv: on implies fuel = Fuel::gas""")
    assert [name.removeprefix("burner.") for name in plant.actions] == [
        *("noAction", "on.set(false)", "on.set(true)", "fuel.set(oil)", "fuel.set(gas)"),
        *("n.increase()", "n.decrease()"),
    ]
    assert plant.metadata.task.start == "random"
    invalid = set(plant.actions) - set(plant.reset_to().list_valid_actions())
    assert invalid == {"burner.on.set(true)", "burner.n.decrease()"}


def test_reconfigurable_real_changes_by_step_and_is_clipped(inline_model):
    plant = inline_model("""model M class Valve attributes
        @Range(min="0", max="1", edge="clip") @Reconfigurable(step="0.75") opening : Real end""")
    plant.reset_to().step("valve.opening.increase()")
    assert plant["valve.opening"] == 0.75
    plant.step("valve.opening.increase()")
    assert plant["valve.opening"] == 1


@pytest.mark.parametrize("step", [0.1, 0.3, 1 / 3, 1e-12])
def test_reconfigurable_real_steps_do_not_drift(inline_model, step):
    plant = inline_model(f"""model M class Valve attributes
        @Range(min="0", max="{3 * step:.12g}") @Reconfigurable(step="{step}") x : Real end""")
    plant.reset_to()
    for verb in ("increase", "decrease"):
        assert [plant.step(f"valve.x.{verb}()") for _ in range(4)] == [0, 0, 0, -10]
    assert plant["valve.x"] == 0


INVALID_ACTIONS = """@Task(until="horizon") model M
    class A
    attributes @Range(min="0", max="3") n : Integer; other : A
    operations
      unready() begin end pre ready: n > 0
      undefinedGuard() begin end pre known: other.n = 0 or other.n > 0
      crashing() begin self.other.n := 1 end
      lying() begin self.n := 1 end post two: n = 2
      blanking() begin self.n := 1 div self.n end
      overflowing() begin self.n := 4 end
      passing() begin self.n := 9; self.n := self.n - 8 end
      breaking() begin self.n := 2 end
      straying() begin self.n := 3 end
      nesting() begin self.unready() end
    end
    constraints context A inv Odd: n <> 2 @Goal() inv Small: n < 3"""


@pytest.mark.parametrize(
    ("action", "reason"),
    [
        ("unready", "ready"),
        ("undefinedGuard", "known"),
        ("crashing", "undefined object"),
        ("lying", "two"),
        ("blanking", "would be undefined"),
        ("overflowing", "would leave its range, 0..3"),
        ("breaking", "would break a.Odd"),
        ("nesting", "ready"),
    ],
)
def test_invalid_action_is_masked_has_no_effect_and_reports_reason(inline_model, action, reason):
    plant = inline_model(INVALID_ACTIONS).reset_to()
    assert plant.list_valid_actions() == ["noAction", "a.passing()", "a.straying()"]
    assert plant.step(f"a.{action}()") == -10
    assert plant["a.n"] == 0
    assert reason in plant.info["invalid"]


def test_invariant_is_preserved_per_object_only_where_it_held(inline_model):
    plant = inline_model(
        """model M
        class Tank attributes @Range(min="0", max="9") level : Integer
        operations fill() post: level = level@pre + 1 end
        constraints context Tank inv: level <> 5 and level <> 6""",
        "!new Tank('broken'); new Tank('whole')",
    ).reset_to(broken_level=5, whole_level=4)
    assert plant.list_valid_actions() == ["noAction", "broken.fill()"]


def test_multiplicities_are_enforced_at_both_ends(inline_model):
    plant = inline_model(
        """@Task(until="horizon") model M
        class Job operations
          assign(m : Machine) post: machine = m
          drop() post: machine = null
        end
        class Machine end
        association Runs between Job[1..2] role jobs Machine[0..1] role machine end""",
        """!new Job('i'); new Job('j'); new Job('k'); new Machine('full'); new Machine('last')
        !insert (i, full) into Runs; insert (j, full) into Runs; insert (k, last) into Runs""",
    ).reset_to()
    invalid = set(plant.actions) - set(plant.list_valid_actions())
    assert invalid == {"k.assign(full)", "k.drop()"}


def test_reward_is_evaluated_before_call_and_ignores_nested_calls(inline_model):
    plant = inline_model("""model M
        class A attributes n : Integer init: 3
        operations
          @Reward(value="10 * n + k") @Choose(k="Set{1}")
          outer(k : Integer) begin self.inner() end
          @Reward(value="1000") inner() begin self.n := self.n + 1 end
        end""").reset_to()
    assert plant.step("a.outer(1)") == 31
    assert plant["a.n"] == 4


def test_override_is_dispatched_and_inherits_marks(inline_model):
    plant = inline_model("""model M
        class Base attributes n : Integer
        operations
          @Reward(value="gain()") work() begin self.n := 1 end
          gain() : Integer = 1
        end
        class Better < Base
        operations
          work() begin self.n := 2 end
          gain() : Integer = 5
        end""").reset_to()
    assert (plant.step("base.work()"), plant.step("better.work()")) == (1, 5)
    assert plant.env.state == {"base.n": 1, "better.n": 2}


EFFECTS = """@Task(until="horizon") model M
    class A
    attributes
      @Range(min="0", max="5") x : Integer init: 2
      @Range(min="0", max="5") y : Integer init: 4
      on : Boolean; off : Boolean init: true
    operations
      swap() post: x = y@pre and y = x@pre
      chain() post: x = y + 1 post: 1 = y
      flags() post: on and not off
      branch() post: let big = x@pre > 1 in if big then y = 0 else on endif
      wander() post: x > x@pre and x <> 4
      @Modifies(names="x, y") split() post: x + y = 2
      stuck() post: y > y@pre + 1
    end"""


@pytest.mark.parametrize(
    ("action", "outcomes"),
    [
        ("swap", {(4, 2, False, True): 1}),
        ("chain", {(2, 1, False, True): 1}),
        ("flags", {(2, 4, True, False): 1}),
        ("branch", {(2, 0, False, True): 1}),
        ("wander", {(3, 4, False, True): 1 / 2, (5, 4, False, True): 1 / 2}),
        ("split", {(x, 2 - x, False, True): 1 / 3 for x in range(3)}),
    ],
)
def test_postconditions_define_the_effect(inline_model, action, outcomes):
    plant = inline_model(EFFECTS).reset_to()
    assert plant.enumerate_outcomes(f"a.{action}()", *plant.variables) == outcomes
    assert set(plant.actions) - set(plant.list_valid_actions()) == {"a.stuck()"}


def test_guard_that_bounds_a_write_avoids_trial_execution(model_file):
    def has_trials(guard):
        path = model_file(f"""model M
            class A attributes @Range(min="0", max="3") n : Integer
            operations down() pre: {guard} post: n = n@pre - 2 end""")
        return bool(build_model(ModelSource(path)).get_compilation().actions.trial_behaviors)

    assert [has_trials(item) for item in ("n > 1", "2 <= n", "n > 0")] == [False, False, True]


def test_loop_reads_pre_state_of_all_objects(inline_model):
    plant = inline_model(
        """model M
        class Cell attributes n : Integer; x : Real; next : Cell operations size() : Integer = n end
        class Ring operations
          turn() post: Cell.allInstances->forAll(c | c.n = c.next.n@pre and c.x = c.next.x@pre)
          pull() post: Cell.allInstances->forAll(c | c.n = c.next.size@pre())
        end""",
        """!new Cell('a'); new Cell('b'); new Cell('c'); new Ring('ring')
        !a.next := b; b.next := c; c.next := a""",
    ).reset_to(a_n=1, b_n=2, c_n=3, a_x=-0.5)
    plant.step("ring.turn()")
    assert list(plant.env.state.values()) == [2, 3, 1, 0, 0, -0.5]
    plant.step("ring.pull()")
    assert list(plant.env.state.values())[:3] == [3, 1, 2]


def test_recursive_pre_state_query_is_evaluated_only_in_taken_branch(inline_model):
    plant = inline_model("""model M class A attributes n : Integer operations
        product(i : Integer) : Integer = if i = 0 then 1 else i * product(i - 1) endif
        factorial() : Integer = product(n)
        grow() post: if n@pre < 0 then n = 0 else n = factorial@pre() endif end""")
    for before, after in ((-1, 0), (3, 6)):
        plant.reset_to(a_n=before).step("a.grow()")
        assert plant["a.n"] == after


def test_action_limit_counts_all_objects(model_file, monkeypatch):
    monkeypatch.setattr(calls, "MAX_CALL_COUNT", 6)
    text = """model M class A attributes n : Integer operations
        set(k : Integer) pre: 1 <= k and k <= 3 post: n = k end"""
    assert not build_model(ModelSource(model_file(text, "!create a, b : A"))).diagnostics.errors
    [error] = build_model(ModelSource(model_file(text, "!create a, b, c : A"))).diagnostics.errors
    assert (error.location.line, error.message) == (2, "with `A::set`, there are over 6 actions")


def test_huge_argument_range_is_rejected_without_enumeration(model_file):
    path = model_file("""model M class A attributes n : Integer operations
        set(k : Integer) pre: -9000000000000000000 <= k and k <= 9000000000000000000 post: n = k
        end""")
    assert (
        "over 1,000,000 combinations"
        in build_model(ModelSource(path)).diagnostics.errors[0].message
    )
