"""The warning for an event whose rate is too high for the tick."""

import re
import warnings
from functools import partial
from pathlib import Path

import pytest
from scipy.stats import poisson

import umlrl as api

MODEL = """@Task({task}) model M
class A attributes
  @Range(min="0", max="3", edge="clip") n : Integer init: 0
  @Parameter() load : Real init: 0.01
operations
  @Reward() cost() : Real = -n
  add() post: n = n@pre + 1
  {events}
end {extra}"""


@pytest.fixture
def list_warnings(model_file):
    """Return a function that loads a model with `events`, and returns its warnings' texts."""

    def load(events, task="", extra="", soil=None, **parameters):
        path = model_file(MODEL.format(task=task, events=events, extra=extra), soil)
        with warnings.catch_warnings(record=True, action="always") as caught:
            api.load_plant(path, parameters={f"a.{key}": x for key, x in parameters.items()})
        return [str(warning.message) for warning in caught if "per s" in str(warning.message)]

    return load


def parse_rate(text):
    return float(re.search(r"a rate of (\S+) per s", text)[1])


@pytest.mark.parametrize(("rate", "tick"), [(5, 1), (0.11, 1), (3, 0.25), (1e6, 60)])
def test_warning_states_poisson_error_and_a_sufficient_tick(list_warnings, rate, tick):
    event = f'@Event(rate="{rate}") drop() post: n = 0'
    (text,) = list_warnings(event, f'tick="{tick}"')
    tick_rate = poisson.sf(0, rate * tick) / tick
    assert f"becomes {tick_rate:.3g}, which is {1 - tick_rate / rate:.0%} too low" in text
    suggested = re.search(r'tick="(\S+)"', text)[1]
    assert list_warnings(event, f'tick="{suggested}"') == []
    assert list_warnings(event, f'tick="{2.6 * float(suggested)}"')


@pytest.mark.parametrize(
    "mark", ['rate="0.1"', 'rate="0"', 'probability="0.9"', 'after="1"', 'rate="load * n"']
)
def test_low_rates_and_other_events_have_no_warning(list_warnings, mark):
    assert list_warnings(f"@Event({mark}) drop() post: n = 0") == []


@pytest.mark.parametrize(
    ("events", "rate"),
    [
        ('@Event(rate="0.1 * n") drop() post: n = 0', 0.3),
        ('@Event(rate="0.1 * n") drop() pre: n < 3 post: n = 0', 0.2),
        ('@Event(rate="0.2 / n") drop() pre: n > 0 post: n = 0', 0.2),
        # The event is certain to fire, so it is never enabled at the start of a step.
        ('@Event(rate="99 * n") drop() pre: n > 0 post: n = 0', 99),
        ('@Event(rate="k") @Choose(k="Set{1, 4}") drop(k : Integer) post: n = 0', 4),
        (
            '@Event(rate="0.05 * k * n") @Choose(k="Set{1, 2, 4}") drop(k : Integer) pre: k < 4'
            " post: n = 0",
            0.3,
        ),
    ],
)
def test_warning_states_highest_rate_while_enabled(list_warnings, events, rate):
    assert list(map(parse_rate, list_warnings(events))) == [rate]


def test_parameter_values_replace_their_defaults(list_warnings):
    assert list_warnings('@Event(rate="load") drop() post: n = 0') == []
    (text,) = list_warnings('@Event(rate="load") drop() post: n = 0', load=2)
    assert parse_rate(text) == 2
    assert list_warnings('@Event(rate="100 * load") drop() post: n = 0', load=0.0001) == []


@pytest.mark.parametrize("make", [api.make, partial(api.make_vec, num_envs=2)])
def test_environment_parameters_reach_warning(model_file, make):
    events = '@Event(rate="load") drop() post: n = 0'
    path = model_file(MODEL.format(task="", events=events, extra=""))
    with pytest.warns(api.ModelWarning, match="a rate of 2 per s"):
        assert make(path, parameters={"a.load": 2}).plant.parameters == {"a.load": 2}


def test_inherited_event_has_one_warning_with_highest_rate(list_warnings):
    soil = "!new A('a')\n!new B('b')\n!a.load := 1\n!b.load := 4"
    subclass = "class B < A operations drop() post: n = 0 and load > 0 end"
    texts = list_warnings('@Event(rate="load") drop() post: n = 0', extra=subclass, soil=soil)
    assert list(map(parse_rate, texts)) == [4]


def test_suggested_tick_suits_all_events(list_warnings):
    texts = list_warnings('@Event(rate="1") f() post: n = 0 @Event(rate="20") g() post: n = 1')
    assert [re.search(r'tick="(\S+)"', text)[1] for text in texts] == ["0.005", "0.005"]


@pytest.mark.parametrize("command", ["check", "simulate"])
def test_command_reports_rate_of_set_option_at_mark(umlrl, command):
    events = '@Event(rate="load") drop() post: n = 0'
    Path("m.use").write_text(MODEL.format(task="", events=events, extra=""))
    assert "too low" not in umlrl(command, "m.use")
    output = umlrl(command, "m.use", "--set", "a.load=5")
    assert "m.use:8: warning: `A::drop` fires at most once in a tick of 1 s" in output
    assert "a rate of 5 per s becomes 0.993, which is 80% too low" in output
