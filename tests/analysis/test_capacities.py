"""`@Capacity`, compared with the interpreter and with value iteration over Python tuples."""

import random
import re
from functools import partial
from itertools import cycle, product
from math import comb, perm

import pytest
from exports.runners import RuleRunner, load_controller
from paths import ROOT

import umlrl
from umlrl.interpreter.values import EvaluationError
from umlrl.pipeline.artifacts import ModelSource
from umlrl.pipeline.build import build_model
from umlrl.runtime.core.collections import expand_collections

SHELF = """@Task(until="horizon", horizon="1000", step="0") model Store
enum Color {{ red, green, blue }}
class Part end
class Shelf
attributes
  @Capacity(size="3") {mark} items : {kind}({element}) init: {kind}{{}}
  other : Shelf
operations
  @Choose(x="{values}") add(x : {element}) begin self.items := self.items->including(x) end
    pre: items->size() < 3
    post: items->count(x) >= items@pre->count(x) and items->notEmpty()
  @Choose(x="{values}") remove(x : {element}) begin self.items := self.items->excluding(x) end
  rotate() begin
    declare all : Sequence({element}); all := self.items->asSequence();
    self.items := all->subSequence(2, all->size())->append(all->first())->as{kind}()
  end post: items->notEmpty()
  take() begin self.items := self.other.items; self.other.items := {kind}{{}} end
    post: items = other.items@pre and other.items->isEmpty()
  @Reward() digest() : Integer = items->iterate(x; code : Integer = other.items->size() |
    5 * code + {values}->indexOf(x))
end
"""
SHELF_OBJECTS = """new Part('p'); new Part('q'); new Part('r'); new Shelf('a'); new Shelf('b');
a.other := b; b.other := a"""
ELEMENTS = {
    "Integer": ('@Range(min="2", max="9")', "Sequence{7, 2, 9}"),
    "Real": ("", "Sequence{0.5, -1.5, 0.0}"),
    "Boolean": ("", "Sequence{true, false}"),
    "Color": ("", "Sequence{Color::blue, Color::red, Color::green}"),
    "Part": ("", "Part.allInstances()->asSequence()"),
}
KINDS = ("Set", "Bag", "Sequence", "OrderedSet")
WORKSHOP = re.findall(r"```use\n(.*?)```", (ROOT / "docs/semantics.md").read_text(), re.DOTALL)[0]


@pytest.fixture
def create_shelves(inline_model):
    def create(kind, element):
        mark, values = ELEMENTS[element]
        text = SHELF.format(kind=kind, element=element, mark=mark, values=values)
        return inline_model(text, "!" + " ".join(SHELF_OBJECTS.split())).reset_to()

    return create


def read_items(session, shelf):
    items = session.evaluate(f"{shelf}.items").value.items
    return [getattr(item, "name", item) for item in items]


@pytest.mark.parametrize(("kind", "element"), list(zip(cycle(KINDS), ELEMENTS)))
def test_random_rollout_agrees_with_interpreter(create_shelves, kind, element):
    plant, rng = create_shelves(kind, element), random.Random(0)
    session = umlrl.Session(plant.path)
    session.execute(SHELF_OBJECTS)
    for _ in range(80):
        action = rng.choice(plant.actions[1:])
        is_valid = action in plant.list_valid_actions()
        try:
            session.execute(re.sub("red|green|blue", r"Color::\g<0>", action))
        except EvaluationError:
            assert not is_valid, action
            continue
        assert is_valid, action
        assert plant.step(action) == session.evaluate("a.digest() + b.digest()").value
        state = plant.env.state
        plant.reset_to(a_items=read_items(session, "a"), b_items=read_items(session, "b"))
        assert plant.env.state == state


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("Sequence", sum(3**size for size in range(4))),
        ("OrderedSet", sum(perm(3, size) for size in range(4))),
        ("Set", 2**3),
        ("Bag", comb(3 + 3, 3)),
    ],
)
def test_each_collection_is_one_state(inline_model, kind, expected):
    plant = inline_model(f"""@Task(until="horizon") model M
        enum Color {{ red, green, blue }}
        class A attributes @Capacity(size="3") xs : {kind}(Color)
        operations
          add(x : Color) pre: xs->size() < 3 post: xs = xs@pre->including(x)
          remove(x : Color) post: xs = xs@pre->excluding(x)
          @Reward() count() : Integer = xs->size()
        end""")
    states = [plant.reset_to().env.state]
    for state, action in ((state, action) for state in states for action in plant.actions):
        plant.reset_to(**state).step(action)
        if plant.env.state not in states:
            states.append(plant.env.state)
    assert len(states) == expected


def compute_workshop_values():
    """Return the optimal values of the manual's example, by value iteration."""
    values = {jobs: 0.0 for size in range(4) for jobs in product((1, 2), repeat=size)}

    def compute_expectation(jobs):
        if len(jobs) == 3:
            return values[jobs]
        return 0.4 * values[jobs] + 0.3 * values[*jobs, 1] + 0.3 * values[*jobs, 2]

    def list_options(jobs):
        if not jobs:
            return [(0, jobs)]
        return [(0, jobs), (1, jobs[1:]) if jobs[0] == 1 else (0, (1, *jobs[1:]))]

    for _ in range(2000):
        for jobs in values:
            options = list_options(jobs)
            values[jobs] = max(reward + 0.99 * compute_expectation(x) for reward, x in options)
    return values


def test_queue_is_solved_controlled_and_exported(model_file, tmp_path):
    path, expected = model_file(WORKSHOP), compute_workshop_values()
    solution, controller = umlrl.solve(path), umlrl.Controller(path)
    metadata, rules_path = solution.plant.metadata, tmp_path / "rules.ocl"
    exported = load_controller("python", partial(umlrl.export, path), metadata, tmp_path)
    rules_path.write_text(umlrl.export(path, "ocl", within=0))
    rules = RuleRunner(path, rules_path)
    assert len(list(solution.states())) == len(expected) == 15
    for jobs, value in expected.items():
        state = {"queue.jobs": jobs}
        assert solution.value(state) == pytest.approx(value)
        action = ("noAction", "queue.finish()", "queue.work()")[jobs[0] if jobs else 0]
        assert solution.policy().action(state) == controller.decide(state).action == action
        assert exported.action(expand_collections(metadata, state)) == action
        rules.session.execute(f"queue.jobs := Sequence{{{', '.join(map(str, jobs))}}}")
        assert rules.query_action({}) == action


def test_tail_without_size_test_is_warned_of(model_file):
    def list_warnings(text):
        diagnostics = build_model(ModelSource(model_file(text))).diagnostics
        return [d.message for d in diagnostics if d.severity == "warning"]

    assert list_warnings(WORKSHOP) == []
    queue = WORKSHOP.replace("if jobs->size() > 1", "if jobs->notEmpty()")
    stack = queue.replace("(2, jobs->size())", "(1, jobs->size() - 1)")
    expected = ["this is undefined, not empty, if `jobs` has one item"]
    assert list_warnings(queue) == list_warnings(stack) == expected


def test_given_set_is_sorted(create_shelves):
    plant = create_shelves("Set", "Color")
    for items in (["blue", "red"], {"blue", "red"}):
        plant.reset_to(a_items=items)
        assert [plant[f"a.items.{part}"] for part in ("size", 1, 2, 3)] == [2, "red", "blue", None]


def test_invalid_given_collection_is_rejected(create_shelves):
    plant = create_shelves("Set", "Integer")
    for state, expected in [
        ({"a.items": [2, 3, 4, 5]}, "its capacity is 3"),
        ({"a.items": [3, 3]}, "equal items"),
        ({"a.items": [None]}, "an undefined item"),
        ({"a.items": [1]}, "its range is 2..9"),
        ({"a.items": "23"}, "it takes a list"),
        ({"a.items.2": 5}, "the given state"),
        ({"a.items.size": 2, "a.items.1": 5, "a.items.2": 3}, "the given state"),
    ]:
        with pytest.raises(umlrl.ModelError, match=expected):
            plant.reset_to(**state)


def test_overflow_is_an_error_even_if_the_call_would_undo_it(inline_model):
    plant = inline_model("""@Task(until="horizon") model M
        class A attributes @Capacity(size="1") xs : Sequence(Integer) init: Sequence{1}
        operations @Event() shift() begin
          self.xs := self.xs->append(2);
          self.xs := self.xs->excluding(1)
        end end""").reset_to()
    with pytest.raises(umlrl.ModelError, match=r"(?s)model\.use:4.*`A::xs` would have more than 1"):
        plant.step()


def test_pooled_object_is_destroyed_only_outside_collections(inline_model):
    plant = inline_model(
        """@Task(until="horizon") model M
        @Pool(size="2") class Job
        attributes @Capacity(size="2") @Range(min="1", max="3") steps : Sequence(Integer)
          init: Sequence{2, 3}
        operations
          skip() pre: steps->size() = 2 post: steps = Sequence{steps@pre->last()}
          abandon() begin destroy self end
        end
        class Desk attributes @Capacity(size="2") jobs : Sequence(Job) init: Sequence{}
        operations
          accept() begin declare j : Job; j := new Job; self.jobs := self.jobs->append(j) end
          serve() begin
            declare j : Job; j := self.jobs->first();
            destroy j; self.jobs := self.jobs->excluding(j)
          end pre: jobs->notEmpty()
        end""",
        "!new Desk('desk')",
    ).reset_to()
    initial_state = plant.env.state
    for action in ("desk.accept()", "desk.accept()", "job1.skip()"):
        plant.step(action)
    assert plant.list_valid_actions() == ["noAction", "job2.skip()", "desk.serve()"]
    assert (plant["job1.steps.1"], plant["job2.steps.1"], plant["desk.jobs.2"]) == (3, 2, "job2")
    plant.step("desk.serve()")
    plant.step("desk.serve()")
    assert plant.env.state == initial_state
