"""A broken sample for each diagnostic about a model that type-checks but defines no valid MDP."""

from pathlib import Path

import pytest
from broken_samples import describe_diagnostic, load_samples

from umlrl.pipeline.artifacts import ModelSource
from umlrl.pipeline.build import build_model


@pytest.mark.parametrize(
    ("text", "expected"), load_samples(Path(__file__).with_name("broken_models.txt"))
)
def test_broken_model_reports_expected_diagnostic(model_file, text, expected):
    diagnostics = build_model(
        ModelSource(model_file(text if "model M" in text else f"model M {text}"))
    ).diagnostics
    warnings = [d for d in diagnostics if d.severity == "warning"]
    assert describe_diagnostic(diagnostics.errors or warnings) == expected


def test_one_build_reports_all_errors(model_file):
    path = model_file("""@Task(discount="2")
        model M
        class A attributes name : OclAny; n : Integer
        operations
          rename() begin self.name := 'x' end
          set(k : OclAny) pre: k <> self post: n = 1
          @Event(probability="n", rate="1") drift() post: n = 0
        end""")
    assert sorted(d.location.line for d in build_model(ModelSource(path)).diagnostics.errors) == [
        1,
        5,
        6,
        7,
    ]
