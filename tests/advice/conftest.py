from functools import cache

import pytest

from umlrl.advice.loader import read_advice
from umlrl.codegen.packaging.loader import import_plant
from umlrl.pipeline.artifacts import ModelSource
from umlrl.pipeline.build import build_model
from umlrl.runtime.agents import Settings
from umlrl.runtime.agents.tabular_trainer import TabularTrainer
from umlrl.runtime.state_space.state_table import find_row, pack_state


class AdvisedModel:
    """A compiled model that takes advice as text."""

    def __init__(self, path, directory):
        compilation = build_model(ModelSource(path)).get_compilation()
        self.spec, self.plant = compilation.spec, import_plant(compilation)
        self.directory, self.advice_directory, self.warnings = (
            directory,
            path.with_name("advice"),
            [],
        )

    def read(self, *texts, uncertainty=None):
        files = [self.directory / f"{index}.advice" for index in range(len(texts))]
        for file, text in zip(files, texts, strict=True):
            file.write_bytes(text if isinstance(text, bytes) else text.encode())
        self.warnings.clear()
        return read_advice(self.spec, files, uncertainty, self.warnings.append)

    def read_example(self, name, uncertainty=None):
        return self.read(
            (self.advice_directory / f"{name}.txt").read_text(), uncertainty=uncertainty
        )

    def get_probabilities(self, advice, state, parameters=None, **settings):
        """Return the action probabilities in `state` of an untrained, advised policy gradient."""
        plant = self.plant.with_parameters(parameters)
        trainer = TabularTrainer(plant, Settings("policy-gradient", **settings), start=state)
        trainer.advise(advice)
        trainer.run(1)
        graph, s = trainer.graph, plant.create_state()
        s.set_variables(state, from_instance=True)
        pack_state(s, graph.table)
        node = 0 if graph.table.is_binned else find_row(graph.table)
        choices = range(graph.first_choice[node], graph.first_choice[node + 1])
        names = plant.metadata.actions
        return {
            names[graph.action[choice]]: trainer.learner.probability[choice]
            for choice in choices
            if graph.action[choice] >= 0
        }


@pytest.fixture(scope="session")
def advised(models, tmp_path_factory):
    @cache
    def load_model(model):
        path = models / model / f"{model}.use" if isinstance(model, str) else model
        return AdvisedModel(path, tmp_path_factory.mktemp(path.stem))

    return load_model


@pytest.fixture(scope="session")
def lake(advised):
    return advised("lake")


@pytest.fixture(scope="session")
def festo(advised):
    return advised("festo")
