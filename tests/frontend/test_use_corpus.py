"""Compare the front end and the interpreter with results recorded from USE 7.5."""

import json

import pytest
from drill_model import load_model

from umlrl.frontend.session import ShellSession
from umlrl.interpreter.structure import iter_structure_violations
from umlrl.runtime.storage.errors import ModelError

# The intended differences, with umlrl's result. docs/language.md gives the reasons.
DIFFERENT_EXPRESSIONS = {
    "2147483647 + 1": "2147483648 : Integer",
    "-2147483647 - 2": "-2147483649 : Integer",
    "65536 * 65536": "4294967296 : Integer",
    "(-1).sqrt()": "null : OclVoid",
    "Sequence{0.3}->includes(0.1+0.2)": "false : Boolean",
    "OrderedSet{1,2,3}->insertAt(1,3)": "OrderedSet{1,2,3} : OrderedSet(Integer)",
    "invalid": "null : OclVoid",
    "(1/0).oclIsInvalid()": "true : Boolean",
    "'a'.concat(null)": "null : OclVoid",
    "7.div(2)": "3 : Integer",
    "2.1.ceil()": "3 : Integer",
    "1.oclAsSet()": "Set{1} : Set(Integer)",
    "1 + let x = 2 in x": "3 : Integer",
    "true and let b = true in b": "true : Boolean",
    "Sequence{1,2}->iterate(x; a = 0 | a + x)": "3 : Integer",
}
DIFFERENT_SESSIONS = {
    "shell/t075",  # `#literal` is of the enumeration that is expected, not of the first declared.
    "shell/t114",  # USE finds a redefined end's multiplicity broken, though navigation keeps it.
    "shell/t122",  # `allInstances` of a plain association.
    "new/ends-tree",  # USE still counts a destroyed whole.
    "new/psm-usebug-stuck",
    "new/psm-usebug-stuckpost",
}


@pytest.fixture(scope="module")
def use_directory(corpus):
    return corpus / "use"


def load_rows(use_directory, name):
    return [
        json.loads(line)
        for line in (use_directory / f"{name}.jsonl").read_text("utf-8").splitlines()
    ]


def count_elements(model):
    own_classifiers = [cls for cls in model.classifiers if cls not in model.imported]
    classes = [cls for cls in own_classifiers if cls.kind == "class"]
    operations = [operation for cls in own_classifiers for operation in cls.operations]
    return {
        "classes": len(classes),
        "datatypes": sum(cls.kind == "dataType" for cls in own_classifiers),
        "associations": len(set(model.associations) - model.imported),
        "invariants": sum(len(cls.invariants) for cls in own_classifiers),
        "operations": sum(len(cls.operations) for cls in classes),
        "prepost": sum(
            len(operation.preconditions + operation.postconditions) for operation in operations
        ),
        "statemachines": sum(len(cls.machines) for cls in classes),
    }


def test_valid_models_load_with_same_element_counts_as_use(use_directory):
    for row in load_rows(use_directory, "models"):
        if row["valid"]:
            model, diagnostics = load_model(use_directory / row["file"])
            assert diagnostics.errors == []
            assert count_elements(model).items() <= row.items(), row["file"]


def test_invalid_use_models_are_rejected(use_directory):
    invalid = [row["file"] for row in load_rows(use_directory, "models") if not row["valid"]]
    assert invalid
    assert [file for file in invalid if not load_model(use_directory / file)[1].errors] == []


def evaluate_to_text(session, expression):
    try:
        return str(session.evaluate(expression))
    except ModelError:
        return None


def matches_row(actual, row):
    if "error" in row or actual is None:
        return "error" in row and actual is None
    return row.get("order_dependent") or actual == f"{row['value']} : {row['type']}"


def test_expressions_match_use_except_known_differences(use_directory):
    session = ShellSession()
    results = (
        (row, evaluate_to_text(session, row["expr"]))
        for row in load_rows(use_directory, "expressions")
    )
    different = {row["expr"]: actual for row, actual in results if not matches_row(actual, row)}
    assert different == DIFFERENT_EXPRESSIONS


def matches_step(session, step):
    if "query" in step:
        return matches_row(evaluate_to_text(session, step["query"]), step)
    if "check" in step:
        is_well_formed = not list(
            iter_structure_violations(session.interpreter.expressions.navigator)
        )
        expected = {name: truth is True for name, truth in step["check"].items()}
        return (session.check(), is_well_formed) == (expected, step["structure"])
    try:
        session.execute(step["soil"])
    except ModelError:
        return step.get("fails")
    return not step.get("fails")


def test_sessions_match_use_except_known_differences(use_directory):
    different = set()
    for row in load_rows(use_directory, "sessions"):
        session = ShellSession(load_model(use_directory / row["model"])[0])
        if not all(matches_step(session, step) for step in row["steps"]):
            different.add(row["id"])
    assert different == DIFFERENT_SESSIONS
