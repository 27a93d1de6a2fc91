from functools import cache

import pytest
from runtime.solver.mazes import Maze

from umlrl.api import load_plant


@pytest.fixture(scope="session")
def compile_model(tmp_path_factory):
    """Return a function that compiles the text of a USE model to a plant."""

    @cache
    def compile_text(text):
        path = tmp_path_factory.mktemp("model") / "model.use"
        path.write_text(text)
        return load_plant(path)

    return compile_text


@pytest.fixture(scope="session")
def mazes(tmp_path_factory):
    """Return a function that generates random mazes for a task, each paired with its plant."""
    compile_task = cache(lambda task: load_plant(task.write_model(tmp_path_factory.mktemp("maze"))))

    def generate_mazes(task, count, predicate=lambda maze: True):
        """Generate `count` mazes, and keep those that satisfy `predicate` and have a start."""
        accepted = filter(predicate, (Maze(task, seed) for seed in range(count)))
        return [(m, compile_task(task).with_parameters(m.parameters)) for m in accepted if m.starts]

    return generate_mazes


@pytest.fixture(scope="session")
def festo(models):
    return load_plant(models / "festo" / "festo.use")
