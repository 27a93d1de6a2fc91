"""Compiled code, in CPython and under Numba, agrees with the interpreter on random OCL and SOIL."""

import os
import random
import shutil

import pytest
from paths import TESTS
from random_ocl import RandomOcl, sample_state

from umlrl.codegen.packaging.loader import import_plant
from umlrl.frontend.instances import load_instance
from umlrl.frontend.session import ShellSession
from umlrl.interpreter.values import EvaluationError
from umlrl.ir.diagnostics import Diagnostics
from umlrl.pipeline.artifacts import ModelSource
from umlrl.pipeline.build import build_model
from umlrl.runtime.core import stepper
from umlrl.runtime.jit.engine import create_engine

CODEGEN_TESTS = TESTS / "codegen"
SEEDS = range(int(os.environ.get("UMLRL_TEST_SEEDS", 4)))
"""Seed 0 runs under Numba too, and so does every seed if UMLRL_TEST_NUMBA is set."""


class ZooModel:
    """The zoo model with additional operations, both compiled and ready to be interpreted."""

    def __init__(self, directory, operations, seed):
        self.path = directory / "zoo.use"
        text = (CODEGEN_TESTS / "zoo.use").read_text()
        self.path.write_text(text.replace("-- MORE OPERATIONS", "\n".join(operations)))
        shutil.copy(CODEGEN_TESTS / "zoo.soil", directory)
        self.build = build_model(ModelSource(self.path))
        self.plant = import_plant(self.build.get_compilation())
        self.metadata = self.plant.metadata
        self.uses_numba = seed == 0 or "UMLRL_TEST_NUMBA" in os.environ
        self.state = self.plant.create_state()
        self.engine = create_engine(self.plant) if self.uses_numba else None

    def create_session(self, soil):
        graph = load_instance(self.build.model, self.path, None, Diagnostics()).graph
        session = ShellSession(self.build.model, graph)
        session.execute(soil)
        return session

    def iter_states(self, values, *commands):
        """Yield the state after `commands`, from CPython and then from Numba."""
        self.state.set_variables(values, from_instance=True)
        self.state.is_tracing = 1
        for command, argument in commands:
            stepper.run_command(self.state, command, argument)
        yield self.state
        if self.engine:
            self.engine.state.set_variables(values, from_instance=True)
            self.engine.set_fields(is_tracing=1)
            for command, argument in commands:
                self.engine.run_command(command, argument)
            yield self.engine.state


@pytest.mark.parametrize("seed", SEEDS)
def test_random_expressions_match_interpreter(tmp_path, seed):
    rng = random.Random(seed)
    ocl = RandomOcl(rng)
    types = [ocl.sample_type() for _ in range(25 if seed == 0 else 60)]
    texts = [ocl.sample_expression(type_, rng.randint(1, 3), {}) for type_ in types]
    checksums = map(ocl.make_checksum, texts, types, strict=True)
    zoo = ZooModel(
        tmp_path, [f"@Reward() q{i}() : Real = {d}" for i, d in enumerate(checksums)], seed
    )
    for _ in range(15):
        values, soil = sample_state(rng)
        session = zoo.create_session(soil)
        expected = [session.evaluate(f"root.q{i}()").value for i in range(len(texts))]
        for state in zoo.iter_states(values, (stepper.COMMAND_EVALUATE_STEP, 0)):
            for i, text in enumerate(texts):
                part = zoo.metadata.reward_parts.index(f"Root::q{i}")
                actual, state.reward_parts[part] = state.reward_parts[part], 0.0
                assert actual == pytest.approx(expected[i], rel=1e-9), (text, soil)


@pytest.mark.parametrize("feature", ["n", "x", "on", "colour", "next"])
def test_collection_operations_on_undefined_item_match_interpreter(tmp_path, feature):
    null, other = f"self.pet.{feature}", f"Part.allInstances->any(id = 1).{feature}"
    items = f"Sequence{{{other}, {null}}}"
    texts = [f"{items}->{name}({null})" for name in ("indexOf", "count")]
    texts += [
        f"if {items}->{name}({null}) then 1 else 0 endif" for name in ("includes", "excludes")
    ]
    for name in ("including", "excluding", "append", "prepend"):
        texts.append(f"{items}->{name}({null})->size()")
    zoo = ZooModel(
        tmp_path, [f"@Reward() q{i}() : Real = {x}" for i, x in enumerate(texts)], seed=1
    )
    (state,) = zoo.iter_states({}, (stepper.COMMAND_EVALUATE_STEP, 0))
    parts = dict(zip(zoo.metadata.reward_parts, state.reward_parts, strict=True))
    session = zoo.create_session("root.pet := null")
    for i, text in enumerate(texts):
        assert parts[f"Root::q{i}"] == session.evaluate(f"root.q{i}()").value, text


def read_state(session, names):
    state = {}
    for name in names:
        owner, feature = name.split(".", 1)
        query = f"{owner}.box.parts->indexOf({owner})" if feature == "box.position" else name
        value = session.evaluate(query).value
        if hasattr(value, "items"):
            value = [item.name for item in value.items]
        state[name] = value or 0 if feature == "box.position" else getattr(value, "name", value)
    return state


def approximate_reals(state):
    return {k: pytest.approx(v) if isinstance(v, float) else v for k, v in state.items()}


EFFECT_CHECKS = """Part.allInstances->forAll(p | p.n.abs() <= 4 and p.big <> null and p.x <> null
    and p.on <> null and p.colour <> null
    and Box.allInstances->select(parts->includes(p))->size() <= 1)
  and Box.allInstances->forAll(parts->size() <= 3 and ranking->size() <= 3)
  and Part.allInstances->forAll(p | p.next = p.next and p.previous = p.previous)"""


@pytest.mark.parametrize("seed", SEEDS)
def test_random_statements_match_interpreter(tmp_path, seed):
    rng = random.Random(seed)
    ocl = RandomOcl(rng)
    scope = {"p": "Part", "i": "Integer", "r": "Real", "b": "Boolean"}
    declared = ", ".join(f"{name} : {type_}" for name, type_ in scope.items())
    start = f"declare {declared}; p := Part.allInstances->any(id = 2); i := 1"
    bodies = [ocl.sample_statement(2, scope) for _ in range(12 if seed == 0 else 40)]
    guards = [ocl.sample_condition({}) if rng.random() < 0.5 else "true" for _ in bodies]
    operations = [f"op{i}() begin {start}; {b} end pre: {guards[i]}" for i, b in enumerate(bodies)]
    zoo = ZooModel(tmp_path, operations, seed)
    outcomes = set()
    for _ in range(4):
        values, soil = sample_state(rng)
        for i, body in enumerate(bodies):
            session = zoo.create_session(soil)
            try:
                session.execute(f"root.op{i}()")
                is_valid = session.evaluate(EFFECT_CHECKS).value is True
            except EvaluationError:
                is_valid = False
            expected = read_state(session, values) if is_valid else values
            action = zoo.metadata.actions.index(f"root.op{i}()")
            outcomes.add(is_valid)
            for state in zoo.iter_states(values, (stepper.COMMAND_EVALUATE_STATE, 0)):
                assert bool(state.mask[action]) == is_valid, (body, soil)
            for state in zoo.iter_states(
                values, (stepper.COMMAND_EVALUATE_STATE, 0), (stepper.COMMAND_STEP, action)
            ):
                assert state.read_values(zoo.metadata.variables) == approximate_reals(expected), (
                    body,
                    soil,
                )
    assert outcomes == {True, False}
