"""The model hash changes with the behavior of a model, and not with how its source is written."""

import random
import re
import shutil
from contextlib import suppress

import pytest
from paths import ROOT, TESTS

import umlrl
from umlrl.analysis import behaviors, calls, checks, draws, spec
from umlrl.codegen.model_hash import get_hashed_fields
from umlrl.codegen.packaging.loader import import_plant
from umlrl.ensembles import estimate_layout, estimates
from umlrl.ir.model import metamodel, types
from umlrl.ir.model.trees import Node
from umlrl.pipeline.artifacts import ModelSource
from umlrl.pipeline.build import build_model
from umlrl.runtime.core import metadata, variables
from umlrl.runtime.envs.trace import simulate_episode

PINNED_HASHES = {
    "festo/festo.use": "65cef5b3d5c436bb180d87c6632863fe",
    "autoclave/autoclave.xmi": "61a9bacad118102b7f17d9565c9c51af",
    "maintenance/maintenance.use": "48bc8f0badbf2e049267d8f925960d71",
}
HASHED_RECORDS = {
    "specification": spec.MdpSpec,
    "behavior": behaviors.Behavior,
    "occurrence": behaviors.EventOccurrence,
    "call": calls.BoundCall,
    "check": checks.InvariantCheck,
    "draw": draws.RandomArgument,
    "estimate": estimates.EstimateDeclaration,
    "bound estimate": estimate_layout.BoundEstimate,
    "estimated query": metadata.EstimatedQuery,
    "task": metadata.Task,
    "variable": variables.StateVariable,
    "domain": variables.Domain,
    "end": metamodel.AssociationEnd,
    "multiplicity": metamodel.Multiplicity,
    "collection type": types.CollectionType,
    "tuple type": types.TupleType,
}
"""The dataclasses, other than nodes, whose field keys are hashed. Their class names are not."""
MUTATED_MODELS = [
    "models/festo/festo.use",
    "models/flowline/flowline.use",
    "models/maintenance/maintenance.use",
    "models/sysadmin/sysadmin.use",
    "tests/examples/others/lifts.use",
]
SWAPS = [
    *[("<=", "<"), (">=", ">"), ("<>", "="), ("+", "-"), ("and", "or"), ("true", "false")],
    *[("forAll", "exists"), ("select", "reject"), ("min", "max"), ("clip", "block")],
]
REPLACEMENTS = dict(SWAPS) | {new: old for old, new in SWAPS if new != "="}
TOKEN = re.compile(r"--.*|->|\w+(?:\.\d+)?|<=|>=|<>|\S")

PUMPS = """
@Task(until="horizon", horizon="20")
model Pumps
abstract class Device
attributes
  note : String init: 'unused'
  size : Integer init: 2
  spare : Integer derive: size - 1
operations
  cost() : Integer = 1
end
class Pump < Device
attributes
  @Range(min="0", max="5", edge="clip") level : Integer init: 0
  @Parameter() leak : Real init: 0.5
operations
  @Draw(amount="uniform(1, spare + 1)") @Reward(value="-cost()")
  fill(amount : Integer)
    begin declare total : Integer; total := self.level + amount; self.level := total end
    pre notFull: Pump.allInstances()->forAll(p | p.level < 5)
  @Event(probability="leak") drain() post: level = level@pre - Pump.allInstances()->size()
  @Reward() flow() : Real = targets->collect(p | p.level)->sum()
end
class Booster < Pump
operations
  cost() : Integer = 3
end
association Feeds between Pump[*] role sources Pump[*] role targets end
constraints context Pump
  @Goal(weight="size") inv Wet: level > 0
"""
OBJECTS = "!new Pump('a')\n!new Booster('b')\n!insert (a, b) into Feeds\n"


def compute_hash(path):
    return build_model(ModelSource(path)).get_compilation().metadata.model_hash


def copy_model(name, directory, stem="copy"):
    source = ROOT / name
    for path in source.parent.glob(f"{source.stem}.*"):
        shutil.copy(path, directory / path.name.replace(source.stem, stem))
    return directory / f"{stem}{source.suffix}"


def record_behavior(plant):
    traces = [simulate_episode(plant, None, seed, 30, plant.instance_state) for seed in range(3)]
    steps = [(step.action, step.changes, step.reward) for trace in traces for step in trace.steps]
    return plant.metadata.task, plant.metadata.variables, [trace.start for trace in traces], steps


def mutate_token(text, rng):
    tokens = [
        token for token in TOKEN.finditer(text) if token[0] in REPLACEMENTS or token[0][0].isdigit()
    ]
    token = rng.choice(tokens)
    if token[0] in REPLACEMENTS:
        replacement = REPLACEMENTS[token[0]]
    else:
        replacement = str(int(token[0]) + 1 if token[0].isdigit() else float(token[0]) / 2)
    return text[: token.start()] + replacement + text[token.end() :]


@pytest.mark.parametrize(("name", "expected"), PINNED_HASHES.items())
def test_hash_of_example_is_pinned(name, expected):
    # A change makes every policy and knowledge base that users have stored for such a model stale.
    assert umlrl.load_plant(ROOT / "models" / name).model_hash == expected


@pytest.mark.parametrize("name", MUTATED_MODELS)
def test_mutation_that_changes_behavior_changes_hash(name, tmp_path):
    path, rng = copy_model(name, tmp_path), random.Random(name)
    text, original = path.read_text(), umlrl.load_plant(path)
    behavior, effective_count = record_behavior(original), 0
    for _ in range(12):
        path.write_text(mutant := mutate_token(text, rng))
        with suppress(umlrl.ModelError):
            plant = import_plant(build_model(ModelSource(path)).get_compilation())
            if record_behavior(plant) != behavior:
                effective_count += 1
                assert plant.model_hash != original.model_hash, mutant
    assert effective_count >= 3


@pytest.mark.parametrize("name", MUTATED_MODELS)
def test_random_layout_and_file_name_keep_hash(name, tmp_path):
    path, rng = copy_model(name, tmp_path), random.Random(name)
    lines = [re.sub(r"--.*", "", line) for line in path.read_text().splitlines()]
    for _ in range(3):
        endings = ["\n", "\n\n", " -- A comment.\n", " /* Another. */\r\n"]
        respaced = (line.replace(" = ", rng.choice([" = ", "  =  "])) for line in lines)
        path.write_text("".join(f"\t{line.strip()}{rng.choice(endings)}" for line in respaced))
        assert compute_hash(path) == compute_hash(ROOT / name)


def test_xmi_identifiers_keep_hash(tmp_path):
    path = copy_model("models/autoclave/autoclave.xmi", tmp_path)
    text, expected = path.read_text(), compute_hash(path)
    identifiers = set(re.findall(r'xmi:id="([^"]+)"', text))

    def rename_identifiers(attribute):
        words = [
            f"x{len(word)}{word[::-1]}" if word in identifiers else word
            for word in attribute[2].split(" ")
        ]
        return attribute[0] if attribute[1] == "name" else f'{attribute[1]}="{" ".join(words)}"'

    path.write_text(renamed := re.sub(r'([\w:]+)="([^"]*)"', rename_identifiers, text))
    assert (renamed != text, compute_hash(path)) == (True, expected)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("model Pumps", "model Station"),
        ("Device", "Machine"),
        ("notFull", ""),
        ("Wet", "HasWater"),
        ("cost", "price"),
        ("amount", "litres"),
        ("total", "filled"),
        ("forAll(p | p.level < 5)", "forAll(other | (other.level) < 5)"),
        ("collect(p | p.level)", "collect(level)"),
        ("level > 0", "self.level > 0"),
        ("'unused'", "'still unused'"),
        ('horizon="20"', 'horizon="4 * 5", discount="0.99"'),
    ],
)
def test_equivalent_edit_keeps_hash(model_file, old, new):
    assert old in PUMPS
    expected = compute_hash(model_file(PUMPS, OBJECTS))
    assert compute_hash(model_file(PUMPS.replace(old, new), OBJECTS)) == expected


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("init: 2", "init: 3"),
        ("size - 1", "size - 2"),
        ("Integer = 1", "Integer = 2"),
        ("Integer = 3", "Integer = 4"),
        ("init: 0.5", "init: 0.6"),
        ("init: 0\n", "init: 1\n"),
        ("clip", "fail"),
        ("uniform(1,", "uniform(0,"),
        ("probability=", "rate="),
        ("targets->", "sources->"),
        ("- Pump.allInstances", "- Booster.allInstances"),
        ('@Goal(weight="size")', ""),
        ('weight="size"', 'weight="spare"'),
        ("@Reward() ", ""),
        ("fill", "charge"),
        ("(a, b)", "(b, a)"),
        ("Booster('b')", "Pump('b')"),
    ],
)
def test_semantic_edit_changes_hash(model_file, old, new):
    original = compute_hash(model_file(PUMPS, OBJECTS))
    assert compute_hash(model_file(PUMPS.replace(old, new), OBJECTS.replace(old, new))) != original


def test_goals_change_hash_and_options_keep_it(model_file):
    path = model_file(PUMPS, OBJECTS)
    goals = [{}, {"reach": "a.level = 2"}, {"reach": "b.level = 2"}, {"avoid": "a.level = 2"}]
    assert len({umlrl.load_plant(path, **goal).model_hash for goal in goals}) == len(goals)
    assert umlrl.load_plant(path, parameters={"a.leak": 0.1}).model_hash == compute_hash(path)


def list_node_classes(base):
    """List the subclasses of `base` that can occur in a specification."""
    subclasses = [
        cls for direct in base.__subclasses__() for cls in (direct, *list_node_classes(direct))
    ]
    return [
        cls for cls in subclasses if cls.__module__.startswith(("umlrl.ir.model", "umlrl.analysis"))
    ]


def test_node_tags_and_field_keys_are_pinned():
    # After a rename, restore the old key with `hash_key`. A new field only extends this file.
    def format_keys(cls):
        return " ".join(key for key, _, _ in get_hashed_fields(cls))

    lines = sorted(f"{cls.__name__}: {format_keys(cls)}".strip() for cls in list_node_classes(Node))
    lines += [f"({label}): {format_keys(cls)}" for label, cls in HASHED_RECORDS.items()]
    assert lines == (TESTS / "codegen" / "model_hash_keys.txt").read_text().splitlines()
