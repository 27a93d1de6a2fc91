"""Test each diagnostic of the front end with an invalid input.

In the samples, `?` starts a query and `!` a statement, both on the model in drill_model.py.
"""

from pathlib import Path

import pytest
from broken_samples import describe_diagnostic, load_samples
from drill_model import load_model, load_model_text, start_drill_session

from umlrl.interpreter.values import EvaluationError
from umlrl.ir.diagnostics import Diagnostic, InvalidModel

SAMPLE_DIRECTORY = Path(__file__).parent


@pytest.mark.parametrize(("text", "expected"), load_samples(SAMPLE_DIRECTORY / "broken_models.txt"))
def test_invalid_model_reports_expected_diagnostic(tmp_path, text, expected):
    _, diagnostics = load_model_text(tmp_path, "model M\n" + text.replace(" ⏎ ", "\n"))
    assert describe_diagnostic(diagnostics) == expected


@pytest.mark.parametrize(
    ("text", "expected"), load_samples(SAMPLE_DIRECTORY / "broken_commands.txt")
)
def test_invalid_command_reports_expected_diagnostic(tmp_path, text, expected):
    session = start_drill_session(tmp_path)
    try:
        (session.evaluate if text[0] == "?" else session.execute)(text[1:])
        diagnostics = session.warnings
    except InvalidModel as error:
        diagnostics = error.diagnostics
    except EvaluationError as error:
        diagnostics = [Diagnostic("error", error.reason, error.location)]
    assert describe_diagnostic(diagnostics) == expected


def list_error_lines(directory, text):
    return sorted(error.location.line for error in load_model_text(directory, text)[1].errors)


def test_parser_reports_several_syntax_errors_in_one_run(tmp_path):
    text = """model M
    class A attributes x Integer end
    class B operations f( end
    class C
    association R between A[1] B end
    constraints context A
    inv one: x >
    inv two: (x
    inv fine: true
    inv three: x x
    """
    assert list_error_lines(tmp_path, text) == [2, 3, 5, 8, 9, 10]


def test_checker_reports_all_type_errors_without_follow_up_errors(tmp_path):
    text = """model M
    class A < Missing attributes x : Nope  xs : Set(Nope) end
    class B operations f(p : Nope) begin self.g(); self.h(); self.f(p) end end
    association R between B[1] Gone[1] role gone end
    constraints
    context A inv: x.anything = 1 and xs->forAll(y | y > 0) and inherited and self.too
    context B inv: gone.more and
       first and second
    """
    assert list_error_lines(tmp_path, text) == [2, 2, 2, 3, 3, 3, 4, 8, 8]


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ('import Drll from "other.use"', "`O` has no element `Drll`"),
        ('import X#Drill from "other.use"', "the model in other.use is `O`, not `X`"),
        ('import * from "m.use"', "the imports form a cycle: m.use -> m.use"),
        ('import * from "none.use"', "there is no file"),
    ],
)
def test_invalid_import_reports_error(tmp_path, statement, message):
    (tmp_path / "other.use").write_text("model O class Drill end")
    (diagnostic,) = load_model_text(tmp_path, f"{statement} model M class A < Drill end")[1]
    assert diagnostic.message.startswith(message)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "expected `model` and the model's name, but the text ends here"),
        ("model M".encode("utf-16"), "the file is not in UTF-8"),
        ("model M class Größe end".encode("latin-1"), "the file is not in UTF-8"),
        (b" " * (20 * 2**20 + 1), "this file is larger than 20 MB"),
        (b"model M class A constraints inv: " + b"(" * 10**5, "this is nested more than 400"),
        (b"model M class A constraints inv: 0" + b"+1" * 500 + b"=0 end", "this is nested more"),
        (
            b"model M " + b"".join(b"class C%d < C%d end " % (n, n + 1) for n in range(300)),
            "`C99` would have more than 200 ancestors",
        ),
    ],
    ids=["empty", "utf-16", "latin-1", "large", "parentheses", "chain", "ancestors"],
)
def test_malformed_or_oversized_file_reports_error(tmp_path, data, message):
    (tmp_path / "m.use").write_bytes(data)
    assert load_model(tmp_path / "m.use")[1].errors[-1].message.startswith(message)


def test_missing_file_reports_error(tmp_path):
    (diagnostic,) = load_model(tmp_path / "m.use")[1]
    assert diagnostic.message == "this file can't be read: No such file or directory"


def test_error_recovery_resumes_at_mark(tmp_path):
    text = """model M class A operations
    f() pre: 1 != 2
    @Event(probability=0.4)
    g() end"""
    assert list_error_lines(tmp_path, text) == [2, 3]
