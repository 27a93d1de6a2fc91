"""A Sequence attribute takes its value from the CSV file that the marks file names."""

import itertools
import random

import pytest
from frontend.readers.samples import build_attribute, build_element, build_xmi, read_sample

import umlrl
from umlrl.frontend.readers.marks import csv_file
from umlrl.frontend.session import ShellSession
from umlrl.pipeline.artifacts import ModelSource
from umlrl.pipeline.build import build_model
from umlrl.writers.conversion import convert_model

TYPES = """model M enum Band { Low, Peak }
dataType Slot operations Slot(price : Real, hour : Integer) end
class A end"""
TUPLES = "Tuple(hour : Integer, price : Real)"
BATTERY = """@Task(until="horizon", discount="0.5") model Home class Battery
attributes
  tariff : Sequence(Real) {init}
  @Range(min="0", max="{last_hour}") hour : Integer init: 0
  full : Boolean init: false
operations
  @Reward(value="if full then 1 else -1 endif * tariff->at(hour + 1)")
  trade() begin self.full := not self.full end
  @Event() advance() begin self.hour := (self.hour + 1).mod(self.tariff->size()) end
end"""


def read_table(directory, content, element_type="Real", keys=""):
    (directory / "data.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    marks = f'["A::price"]\ncsv = "data.csv"\ntype = "Sequence({element_type})"\n{keys}'
    return read_sample(directory, TYPES, marks, name="m.use")


def evaluate_table(model):
    session = ShellSession(model)
    session.execute("new A('a')")
    # Other tools read the text of the value, and umlrl its tree, so both must agree.
    literal = model.classes[0].attributes[0].initial.text
    assert session.evaluate(literal).value == session.evaluate("a.price").value
    return session.evaluate("a.price")


def write_battery(directory, prices, is_inline=False):
    directory.mkdir(exist_ok=True)
    init = f"init: Sequence{{{', '.join(map(str, prices))}}}" if is_inline else ""
    (directory / "home.use").write_text(BATTERY.format(init=init, last_hour=len(prices) - 1))
    if not is_inline:
        (directory / "home.marks.toml").write_text('["Battery::tariff"]\ncsv = "tariff.csv"')
        (directory / "tariff.csv").write_text("\n".join(["Tariff", *map(str, prices)]))
    return directory / "home.use"


def compute_model_hash(path):
    return build_model(ModelSource(path)).get_compilation().metadata.model_hash


@pytest.mark.parametrize(
    "content",
    [
        "price\n0.25\n-3\n1200.5\n",
        "price\n0,25\n\u22123\n1200,5",
        ",price\n0,0.25\n1,-3\n2,1200.5\n",
        "\ufeffHour;Price\r\n0;0,25\r\n1;-3\r\n2;1.200,5\r\n;\r\n",
        'hour, PRICE \n0, 2.5E-01\n\n1, -3.\n2, "1,200.50"\n',
        "sep=;\nPrice;;\n\nhour;price;note\n0;,25\n1;-3;a, b\n2;1\u00a0200,5\n",
        'hour\tnote\tprice\r0\t"two\nlines"\t.25\r1\t\t-3\r2\t\t+1200.5\r',
        "note,price\ncaf\xe9,0.25\n,-3\n,1200.5".encode("cp1252"),
    ],
)
def test_spreadsheet_variants_give_same_values(tmp_path, content):
    model, diagnostics = read_table(tmp_path, content)
    assert not list(diagnostics)
    assert evaluate_table(model).value.items == (0.25, -3, 1200.5)


@pytest.mark.parametrize(
    ("element_type", "keys", "expected"),
    [
        ("Integer", 'columns = "hour"', "Sequence{7,8}"),
        ("Band", 'columns = "Band"', "Sequence{Band::Low,Band::Peak}"),
        ("Boolean", 'columns = ["Open, or not"]', "Sequence{true,false}"),
        ("String", 'columns = "name"', "Sequence{'it's',''}"),
        (TUPLES, "", "Sequence{Tuple{hour=7,price=0.5},Tuple{hour=8,price=2.0}}"),
        ("Slot", "", "Sequence{Slot{price=0.5, hour=7},Slot{price=2.0, hour=8}}"),
        (
            "Sequence(Real)",
            'columns = ["price", "hour"]',
            "Sequence{Sequence{0.5,7.0},Sequence{2.0,8.0}}",
        ),
    ],
)
def test_columns_are_converted_to_declared_type(tmp_path, element_type, keys, expected):
    content = 'hour,price,band,"open, or not",name\n7,0.5,low,TRUE,it\'s\n8.0,2,Peak,0\n'
    model, diagnostics = read_table(tmp_path, content, element_type, keys)
    assert not list(diagnostics)
    assert str(evaluate_table(model)).partition(" : ")[0] == expected


@pytest.mark.parametrize(
    ("content", "keys", "expected"),
    [
        ("hour;price\n0;1.234", 'decimal = ","', 1234),
        ("hour;price\n0;1.234", 'decimal = "."', 1.234),
        ("hour,price\n0,1.234", "", 1.234),
        ("price\n1,234\n0,5", "", 1.234),
    ],
)
def test_decimal_mark_is_stated_or_inferred(tmp_path, content, keys, expected):
    assert evaluate_table(read_table(tmp_path, content, keys=keys)[0]).value.items[0] == expected


@pytest.mark.parametrize(
    ("content", "element_type", "keys", "location", "cause"),
    [
        ("hour;price\n0;1.234", "Real", "", "data.csv:2", "may mean 1.234 or 1234"),
        ('hour,price\n0,"1,234"', "Real", "", "data.csv:2", "may mean 1234 or 1.234"),
        ("price\n0.5\n0,5", "Real", "", "data.csv:3", "`0,5` in the column `price`"),
        ("price\n5%", "Real", "", "data.csv:2", "not a valid Real"),
        ("price\nNaN", "Real", "", "data.csv:2", "not a valid Real"),
        ("price\n1e999", "Real", "", "data.csv:2", "too large"),
        (f"price\n{'9' * 5000}", "Integer", "", "data.csv:2", "too large"),
        ("price\n1.5", "Integer", "", "data.csv:2", "declare the column as Real"),
        ("price\nMid", "Band", "", "data.csv:2", "Its literals are Low, Peak"),
        ("price\nmaybe", "Boolean", "", "data.csv:2", "true or false"),
        ("price\n1\n\n2", "Real", "", "data.csv:3", "this row is empty"),
        ("hour,price\n0,1\n1,", "Real", "", "data.csv:3", "no value for `price`"),
        ("hour,price\n0,0,25", "Real", "", "data.csv:2", "3 cells, but the header has 2"),
        ("hour,price\n0,1\nTotal,1", "Real", "", "data.csv:3", "labeled `Total`"),
        ("price\na\nprice\nb", "String", "", "data.csv:3", "repeats the header"),
        ("price,price\n1,2", "Real", "", "data.csv:1", "several columns"),
        ('price,note\n1,"open\n2,', "Real", "", "data.csv:2", "not valid CSV"),
        ("price\n", "Real", "", "data.csv:1", "no row follows"),
        ("price\n1".encode("utf-16"), "Real", "", "data.csv", "CSV UTF-8"),
        ("price\ncaf\xe9".encode("cp1252"), "String", "", "data.csv:2", "CSV UTF-8"),
        ("", "Real", "", "m.marks.toml:2", "It is empty"),
        ("0.5\n0.7", "Real", "", "m.marks.toml:2", "no column `price`"),
        ("hour,cost\n0,1", TUPLES, "", "m.marks.toml:2", "Line 1 has `hour`, `cost`"),
        ("a,b\n0,1", "Real", 'columns = ["a", "b"]', "m.marks.toml:4", "needs 1 of"),
        ("price\n1", "Sequence(Real)", "", "m.marks.toml:1", "must list its `columns`"),
        ("price\n1", "A", "", "m.marks.toml:2", "can't be read from a CSV file"),
        ("price\n1", "Real", 'decimal = ";"', "m.marks.toml:4", '"." or ","'),
        ("price\n1", "Real", 'init = "Sequence{1}"', "m.marks.toml:4", "`init` doesn't apply"),
    ],
    ids=itertools.count(),
)
def test_invalid_table_is_a_located_error(tmp_path, content, element_type, keys, location, cause):
    (error,) = read_table(tmp_path, content, element_type, keys)[1].errors
    assert error.location.short_form == location
    assert cause in f"{error.message} {error.hint}"


def test_cell_count_is_limited(tmp_path, monkeypatch):
    monkeypatch.setattr(csv_file, "MAX_CELL_COUNT", 4)
    (error,) = read_table(tmp_path, "hour,price\n" + "1,2\n" * 3, TUPLES)[1].errors
    assert (error.location.line, "up to 4 values" in error.message) == (4, True)


def test_multivalued_uml_attribute_must_be_a_sequence(tmp_path):
    (tmp_path / "data.csv").write_text("price\n1\n1")
    attribute = build_attribute("price", "Real", '<upperValue value="*"/>')
    content = build_xmi(build_element("Class", "A", attribute))
    marks = '["A::price"]\ncsv = "data.csv"'
    (error,) = read_sample(tmp_path, content, marks)[1].errors
    assert "has the type Set(Real)" in error.message
    model, _ = read_sample(tmp_path, content, f'{marks}\ntype = "Sequence(Real)"')
    assert evaluate_table(model).value.items == (1, 1)


def test_missing_file_is_reported_and_watched(tmp_path):
    path = write_battery(tmp_path, [1, 2])
    (tmp_path / "tariff.csv").unlink()
    build = build_model(ModelSource(path))
    assert [error.message for error in build.diagnostics.errors] == [
        "there is no file `tariff.csv`"
    ]
    assert (tmp_path / "tariff.csv").resolve() in build.files


def test_model_hash_depends_on_values_and_survives_conversion(tmp_path):
    prices = [0.5, -1.25, 1e-05]
    path = write_battery(tmp_path / "csv", prices)
    expected = compute_model_hash(write_battery(tmp_path / "inline", prices, is_inline=True))
    assert compute_model_hash(path) == expected
    assert compute_model_hash(write_battery(tmp_path / "changed", [0.5, -1.25, 1.0])) != expected
    build = build_model(ModelSource(path))
    for target in (tmp_path / "first.use", tmp_path / "second.xmi"):
        for output, text in convert_model(build.model, None, target, build.diagnostics).items():
            output.write_text(text)
        assert compute_model_hash(target) == expected


def test_optimal_value_matches_dynamic_programming(tmp_path):
    rng = random.Random(18)
    prices = [round(rng.uniform(-0.1, 1), 2) for _ in range(24)]
    empty_value = full_value = 0.0
    for price in reversed(prices * 3):
        empty_value, full_value = (
            max(0.5 * empty_value, 0.5 * full_value - price),
            max(0.5 * full_value, 0.5 * empty_value + price),
        )
    solution = umlrl.solve(write_battery(tmp_path, prices))
    assert solution.mean_value == pytest.approx(empty_value, abs=1e-6)
