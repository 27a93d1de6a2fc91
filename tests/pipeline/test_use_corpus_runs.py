"""The USE corpus models run without edits."""

import json
import random

import umlrl
from umlrl.codegen.packaging.loader import import_plant
from umlrl.pipeline.artifacts import ModelSource
from umlrl.pipeline.build import build_model
from umlrl.pipeline.rollout import run_validation_rollout

MAX_STATE_COUNT = 20


def count_visited_states(path):
    """Return 0 if `generate` would refuse the model. Any other model must run without raising."""
    build = build_model(ModelSource(path))
    if build.compilation and not build.diagnostics.errors:
        run_validation_rollout(
            import_plant(build.compilation), build.compilation, build.diagnostics
        )
    if build.diagnostics.errors:
        return 0
    env, rng = umlrl.make(path, compiled=False), random.Random(0)
    env.reset(seed=0)
    states = {repr(env.state)}
    for _ in range(300):
        action = rng.choice([i for i, is_valid in enumerate(env.action_masks()) if is_valid])
        _, _, terminated, truncated, _ = env.step(action)
        states.add(repr(env.state))
        if len(states) == MAX_STATE_COUNT:
            break
        if terminated or truncated:
            env.reset()
    return len(states)


def test_corpus_models_with_operations_run(corpus):
    rows = map(json.loads, (corpus / "use" / "models.jsonl").read_text("utf-8").splitlines())
    files = [row["file"] for row in rows if row["valid"] and row["operations"]]
    counts = {file: count_visited_states(corpus / "use" / file) for file in files}
    examples = {file: n for file, n in counts.items() if file.startswith("models/examples/")}
    for group, size, generated_count, changing_count in (
        (counts, 87, 83, 61),
        (examples, 40, 39, 32),
    ):
        assert len(group) == size
        assert sum(count > 0 for count in group.values()) >= generated_count, group
        assert sum(count > 1 for count in group.values()) >= changing_count, group
