import functools
from pathlib import Path

import pytest
from click.testing import CliRunner
from paths import SAFETY_CASES

from umlrl.cli import main
from umlrl.codegen.packaging.loader import import_plant
from umlrl.exports.controllers import decision_tree
from umlrl.exports.decision_matrix import read_decision_table
from umlrl.exports.rules import decision_list
from umlrl.exports.table_policy import read_table_policy
from umlrl.pipeline.artifacts import ModelSource
from umlrl.pipeline.build import build_model
from umlrl.runtime.decisions.table import build_decision_table
from umlrl.runtime.solver import solve

HERE = Path(__file__).parent


class ExportCase:
    """A model, built and solved once for all tests."""

    def __init__(self, path):
        self.path, self.build = path, build_model(ModelSource(path))
        self.plant = import_plant(self.build.get_compilation())
        self.metadata = self.plant.metadata
        self._state = self.plant.create_state()

    @functools.cached_property
    def solution(self):
        return solve(self.plant)

    @functools.cached_property
    def states(self):
        return list(self.solution.states())

    def build_matrix(self, policy=None):
        if self.metadata.enumeration_obstacle:
            return read_table_policy(self.build.get_compilation(), policy)
        table = build_decision_table(self.plant, policy)
        return read_decision_table(self.build.get_compilation(), table, policy is None)

    def evaluate_state(self, state):
        self._state.set_variables(state, from_instance=True)
        self.plant.steps.evaluate_state(self._state)
        return self._state

    def get_valid_actions(self, state):
        mask = self.evaluate_state(state).mask
        return {
            name for name, is_valid in zip(self.metadata.actions, mask, strict=True) if is_valid
        }

    def is_success(self, state):
        return self.metadata.task.until == "safe" and bool(self.evaluate_state(state).is_safe)


@pytest.fixture(scope="session")
def case(models):
    directories = [HERE / "models", SAFETY_CASES, *models.iterdir()]
    paths = {
        path.stem: path
        for suffix in ("xmi", "use")
        for directory in directories
        for path in directory.glob(f"*.{suffix}")
    }
    return functools.cache(lambda name: ExportCase(paths[name]))


@pytest.fixture(autouse=True)
def short_searches(monkeypatch):
    monkeypatch.setattr(decision_list, "SHORTENING_BUDGET", decision_list.SHORTENING_BUDGET // 30)
    monkeypatch.setattr(decision_tree, "SPLIT_BUDGET", decision_tree.SPLIT_BUDGET // 10)


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(
        main, [*map(str, arguments)], catch_exceptions=False
    )
