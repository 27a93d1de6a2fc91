"""The key `objective` of `@Task`."""

import json

import pytest

import umlrl
from umlrl.runtime.core.metadata import MdpMetadata

MODEL = """@Task({}) model M
class A attributes on : Boolean init: false operations start() post: on
constraints @Goal() inv: on end"""


@pytest.mark.parametrize(
    ("objective", "discount"), [("discounted", 0.99), ("average", 0.99), ("horizon", 1.0)]
)
def test_objective_reaches_metadata_file(model_file, tmp_path, objective, discount):
    metadata = umlrl.load_plant(model_file(MODEL.format(f'objective="{objective}"'))).metadata
    task = metadata.task
    assert (task.objective, task.discount) == (objective, discount)
    (tmp_path / "process.json").write_text(metadata.to_json())
    assert MdpMetadata.load(tmp_path / "process.json").task == task


def test_only_other_objectives_change_hash_and_metadata(model_file):
    keys = ['discount="1"', 'discount="1", objective="discounted"', 'objective="horizon"']
    default, explicit, other = (
        umlrl.load_plant(model_file(MODEL.format(key))).metadata for key in keys
    )
    assert default.model_hash == explicit.model_hash != other.model_hash
    assert "objective" not in json.loads(explicit.to_json())["task"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('objective="average", discount="0.9"', "`discount` contradicts"),
        ('objective="horizon", discount="0.9"', "`discount` contradicts"),
        ('objective="avrage"', "average"),
    ],
)
def test_invalid_objective_reports_located_error(model_file, keys, message):
    with pytest.raises(umlrl.ModelError, match=f"(?s)model.use:1: error: .*{message}"):
        umlrl.load_plant(model_file(MODEL.format(keys)))
