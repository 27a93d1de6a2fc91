from itertools import count

import pytest
from pipeline.conftest import umlrl  # noqa: F401
from workflows.builders import build_bpmn

from umlrl.workflows import CaseBase


@pytest.fixture(scope="session")
def cases(models):
    return CaseBase.read(models / "workflows" / "cases")


@pytest.fixture(scope="session")
def trier_cases(models):
    directory = models.parent.parent / "shared" / "data" / "workflows"
    if not directory.is_dir():
        pytest.skip("the Trier factory's workflows are not beside this checkout")
    return CaseBase.read(directory)


@pytest.fixture
def write_workflow(tmp_path):
    """Write a workflow, given as text or as its parts."""
    numbers = count(1)

    def write_file(*parts):
        path = tmp_path / f"workflow{next(numbers)}.bpmn"
        path.write_text(
            parts[0] if isinstance(parts[0], str) else build_bpmn(*parts), encoding="utf-8"
        )
        return path

    return write_file
