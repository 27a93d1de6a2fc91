"""Pooled objects, compared with the interpreter, which really creates and destroys them."""

import random
import re

import pytest

import umlrl
from umlrl.interpreter.values import EvaluationError

SHOP = """@Task(until="horizon", horizon="1000") model Shop
abstract class Thing end
class Desk < Thing
attributes
  current : Job
  @Range(min="0", max="1000000") issued : Integer init: 0
operations
  take(m : Machine) begin
    declare j : Job; j := new Job; self.issued := self.issued + 1; insert (m, j) into Queue
  end post: Job.allInstances->one(j | j.oclIsNew())
    post: Job.allInstances->size() = Job.allInstances@pre->size() + 1
  rush(m : Machine) begin self.current := new Rush; insert (m, self.current) into Queue end
  -- The conditions that a call must preserve, for the interpreter, which has no pools.
  @Internal() audit() begin end
    pre: Job.allInstances->size() <= 3 and Rush.allInstances->size() <= 1
    pre: Machine.allInstances->forAll(jobs->size() <= 2)
    pre: Job.allInstances->forAll(j | j.machine <> null and (j.work < 5 or j.oclIsKindOf(Rush))
      and Job.allInstances->select(leads->includes(j))->size() <= 1)
  orphan() begin new Job end
  sweep() begin destroy Job.allInstances->select(work > 3) end
  @Reward() digest() : Real = Thing.allInstances->size() + 10 * Job.allInstances.work->sum()
    + 100 * Job.allInstances->collect(j | j.ticket + j.size + j.follows->size())->sum()
    + 1000 * Job.allInstances->select(j | j.oclIsInState(begun))->size()
    + (if current = null then 0 else 0.5 endif)
    + Machine.allInstances->collect(m | m.jobs->select(j | j.oclIsKindOf(Rush))->size() / 8)->sum()
    + Job.allInstances->collect(j | j.machine.jobs->indexOf(j) * j.work / 64)->sum()
end
@Pool(size="3")
class Job < Thing
attributes
  @Range(min="2", max="5") work : Integer init: 3
  ticket : Integer init: Desk.allInstances->any(true).issued
  size : Integer init: 7
operations
  start() begin self.work := self.work + 1 end pre: work < 5
  finish() begin destroy self end
  follow(other : Job) begin insert (self, other) into Order end
statemachines psm Life
  states new_ : initial  waiting  begun
  transitions
    new_ -> waiting { create }
    waiting -> begun { start() }
    begun -> begun { start() }
    begun -> waiting { finish() }
  end
end
@Pool(size="1") class Rush < Job end
class Machine end
association Queue between Machine[1] role machine Job[0..2] role jobs ordered end
association Order between Job[*] role leads Job[0..1] role follows end
constraints context Job inv Light: work < 5 or oclIsKindOf(Rush)
"""
OBJECTS = """!new Desk('desk'); new Machine('m1'); new Machine('m2'); new Job('old')
!old.size := 20; insert (m1, old) into Queue"""


def try_call(session, command):
    """Execute `command` if it is valid, and return whether it is."""
    try:
        session.execute(f"{command}; desk.audit()")
    except EvaluationError:
        return False
    return True


@pytest.mark.parametrize("seed", range(3))
def test_random_rollout_of_pools_agrees_with_interpreter(inline_model, seed):
    plant, rng = inline_model(SHOP, OBJECTS).reset_to(), random.Random(seed)
    session = umlrl.Session(plant.path)
    session.execute(OBJECTS.replace("\n!", "; ").removeprefix("!"))
    names, called = {name: name for name in session.graph.objects_by_name}, set()
    for _ in range(400):
        action = rng.choice(rng.choice([plant.actions, plant.list_valid_actions()])[1:])
        target, operation, *arguments = re.findall(r"\w+", action)
        valid = {target, *arguments} <= names.keys() and try_call(
            session, f"{names[target]}.{operation}({', '.join(map(names.get, arguments))})"
        )
        assert valid == (action in plant.list_valid_actions()), action
        if valid:
            called.add(operation)
            assert plant.step(action) == pytest.approx(session.evaluate("desk.digest()").value)
            names = {
                spare: created
                for spare, created in names.items()
                if created in session.graph.objects_by_name
            }
            existing = [n[:-7] for n, v in plant.env.state.items() if n.endswith(".exists") and v]
            unnamed = session.graph.objects_by_name.keys() - set(names.values())
            names |= zip([name for name in existing if name not in names], unnamed, strict=True)
            plant.env.state = plant.env.state
    assert called == {"take", "rush", "sweep", "start", "finish", "follow"}


def test_state_with_values_in_nonexistent_object_is_rejected(inline_model):
    plant = inline_model(SHOP, OBJECTS)
    for state in ({"job1_work": 4}, {"old_exists": False}, {"job1_exists": True}):
        with pytest.raises(umlrl.ModelError, match="the given state"):
            plant.reset_to(**state)
    assert (
        "job1.start()"
        in plant.reset_to(
            job1_exists=True, **{"job1.machine": "m2", "job1.machine.position": 1}
        ).list_valid_actions()
    )


def test_events_and_timers_apply_only_to_existing_objects(inline_model):
    plant = inline_model(
        """model M
        @Pool(size="2") class Cake operations
          @Event(after="3") @Reward(value="5") sell() begin destroy self end
          drop() begin destroy self end
          @Reward() rent() : Real = -1
        end
        class Oven operations bake() begin new Cake end end""",
        "!new Oven('oven')",
    ).reset_to()
    actions = ["noAction", "oven.bake()", "noAction", "cake1.drop()", "oven.bake()", "oven.bake()"]
    assert [plant.step(name) for name in actions] == [0, -1, -1, 0, -1, -2]
    assert "oven.bake()" not in plant.list_valid_actions()
    assert [plant.step() for _ in range(3)] == [4, 5, 0]
