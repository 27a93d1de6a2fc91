from functools import partial

import pytest
from ir.lowering.compiled_charts import CompiledChart
from ir.lowering.interpreted_models import (
    DEVICE_MODEL,
    InterpretedDevice,
    InterpretedModel,
    load_with_machines,
)


@pytest.fixture
def load_model(tmp_path):
    """Read USE text, add `machines` to its first class, and return the model and diagnostics."""

    def load_model(text, *machines):
        path = tmp_path / "model.use"
        path.write_text(text)
        return load_with_machines(path, machines)

    return load_model


@pytest.fixture
def interpret_model(load_model):
    def interpret_model(text, *commands):
        return InterpretedModel(*load_model(text), *commands)

    return interpret_model


@pytest.fixture
def interpret_chart(load_model):
    def interpret_chart(machine):
        return InterpretedDevice(*load_model(DEVICE_MODEL, machine), "new Device('d')")

    return interpret_chart


@pytest.fixture
def compile_chart(load_model):
    """Compile a chart to generated code; `declarations` are more USE operations of its class."""
    return partial(CompiledChart, load_model)
