"""The plants and trained policies that the tests of agents, policies and healing share."""

from functools import cache
from pathlib import Path

from paths import MODELS

from umlrl.api import load_plant
from umlrl.runtime.agents import train
from umlrl.runtime.solver import solve

EXAMPLES = {
    "festo": [MODELS / "festo" / "festo.use"],
    "lake": [MODELS / "lake" / "lake.use"],
    "slippery lake": [MODELS / "lake" / "lake.use", MODELS / "lake" / "8x8.soil"],
    "autoclave": [MODELS / "autoclave" / "autoclave.xmi"],
    "cartpole": [MODELS / "cartpole" / "cartpole.use"],
    "drifting cartpole": [MODELS / "cartpole" / "drifting.use"],
}
_solve_cached = cache(solve)


def get_model_path(name):
    """Return the file of one of EXAMPLES, or of a model in the directory `models` beside this."""
    return EXAMPLES[name][0] if name in EXAMPLES else Path(__file__).parent / f"models/{name}.use"


@cache
def get_plant(name):
    return load_plant(*EXAMPLES.get(name, [get_model_path(name)]))


@cache
def get_trained_policy(name, agent, steps):
    return train(get_plant(name), agent=agent, steps=steps)


def load_edited_plant(directory, name, replacements):
    """Write the model `name` to `directory` with `replacements` applied, and load it."""
    text = get_model_path(name).read_text()
    for old, new in replacements.items():
        assert old in text
        text = text.replace(old, new)
    (directory / f"{name}.use").write_text(text)
    return load_plant(directory / f"{name}.use")


def compute_closeness(policy):
    """Return the exact fraction of the optimal mean value that `policy` achieves."""
    solution = _solve_cached(policy.plant)
    return solution.compute_closeness(solution.mean_value_of(policy))
