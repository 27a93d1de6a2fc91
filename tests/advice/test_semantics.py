"""The effect of advice on a policy, against hand-computed results of the paper's equations."""

import random

import pytest
from paths import TESTS

from umlrl import ModelError
from umlrl.advice import weights
from umlrl.advice.opinions import Opinion, OpinionFusion

START = {"agent.tile": "r0c0"}
RIGHT = "agent.move(right)"
BROKEN = {"dm1.Status": "broken", "line.mode": "Light1", "line.np": 3}


def approx_probabilities(*odds):
    """Return the probabilities of equally likely actions after multiplying their odds by `odds`."""
    fused = [value / (value + len(odds) - 1) for value in odds]
    return pytest.approx([value / sum(fused) for value in fused])


def test_opinion_matches_the_example_of_the_paper():
    opinion = Opinion.from_value(2, 0.5)
    assert (opinion.belief, opinion.disbelief) == (0.5, 0)


def test_fusion_equals_dempsters_rule():
    rng = random.Random(0)
    for _ in range(100):
        one, other = (Opinion.from_value(rng.randint(-2, 2), rng.random()) for _ in range(2))
        masses = [
            {"y": item.belief, "n": item.disbelief, "yn": 1 - item.belief - item.disbelief}
            for item in (one, other)
        ]
        joint = dict.fromkeys(["", "y", "n", "yn"], 0.0)
        for a, p in masses[0].items():
            for b, q in masses[1].items():
                joint["".join(item for item in a if item in b)] += p * q
        fusion = OpinionFusion(1)
        fusion.add(0, one)
        fusion.add(0, other)
        yes, no = joint["y"] + joint["yn"], joint["n"] + joint["yn"]
        assert fusion.support == pytest.approx([yes / (yes + no)])


@pytest.mark.parametrize("mask", [True, False], ids=["tabulated", "sampled"])
@pytest.mark.parametrize(
    ("name", "uncertainty", "tile", "expected"),
    [
        ("human10", 0.4, "r3c4", [0.2332, 0.1097, 0.4239, 0.2332]),
        ("oracle_all", 0.2, "r0c0", [0.1923, 0.3077, 0.3077, 0.1923]),
    ],
)
def test_shaped_policies_match_the_reference_implementation(
    lake, name, uncertainty, tile, expected, mask
):
    probabilities = lake.get_probabilities(
        lake.read_example(name, uncertainty), {"agent.tile": tile}, mask=mask
    )
    assert list(probabilities.values()) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    "text",
    [
        "[0,1], +2, 0.25",
        "uncertainty: 0.25\n[0,1], +2,",
        "uncertainty: 0.25\nagent.tile = r0c1, very good",
        "Set{r0c1, r5c0}->includes(agent.tile), 2, .25  -- or far away",
        "agent.move(Direction::right) when [0,0], +2, 0.25",
        "agent.move( right ) when agent.tile.row = 0, VERY  GOOD, 0.25",
        "distance: [3,3]\nfarthest: 20\n[0,1], +2",
        "distance: [3,3]\nfarthest: 20\nthreshold: 0.5\nuncertainty: 0.5\n[0,1], +2",
        "distance: [9,9]\nfarthest: 20\nthreshold: 0.5\nuncertainty: 0.25\n[0,1], +2",
        "distance: agent.tile.column\nfarthest: 4\n[0,1], +2",
        "\ufeff# saved on Windows\r\n\r\n\t[ 0 , 1 ] ,+ 2 , 0.25 \r\n",
    ],
)
def test_equivalent_spellings_give_the_same_policy(lake, text):
    assert list(lake.get_probabilities(lake.read(text), START).values()) == approx_probabilities(
        1, 1, 4, 1
    )


def test_uncertainty_argument_applies_only_to_lines_without_one(lake):
    advice = lake.read("uncertainty: 0.9\n[0,1], +2\n[1,0], \N{MINUS SIGN}2, 0.5", uncertainty=0.25)
    assert list(lake.get_probabilities(advice, START).values()) == approx_probabilities(
        1, 0.5, 4, 1
    )


def test_advisors_are_fused(lake):
    advice = lake.read("[0,1], +2, 0.25", "[0,1], -2, 0.5\nagent.move(up), very bad, 0")
    assert list(lake.get_probabilities(advice, START).values()) == approx_probabilities(1, 1, 2, 0)


def test_total_conflict_names_both_lines(lake):
    advice = lake.read("[0,1], +2\n[0,1], +1", "\n\nagent.move(right), -2", uncertainty=0)
    with pytest.raises(ModelError, match=r"(?s)1.advice:3: .*conflict with .*0.advice:1.*r0c0"):
        lake.get_probabilities(advice, START)


def test_advice_against_everything_changes_nothing(lake):
    assert (
        list(lake.get_probabilities(lake.read("agent.move, -2, 0"), START).values()) == [0.25] * 4
    )


def test_state_advice_is_weighted_by_transition_probability(lake):
    """On slippery ice, all moves but the one to the left go right one time in three."""
    probabilities = lake.get_probabilities(
        lake.read("[0,1], -2, 0"), START, {"lake.slippery": True}
    )
    assert list(probabilities.values()) == approx_probabilities(1, 2 / 3, 2 / 3, 2 / 3)


def test_conditions_read_the_parameters_that_were_set(lake):
    advice = lake.read("agent.move(right) when lake.slippery, -2, 0")
    assert lake.get_probabilities(advice, START, {"lake.slippery": True})[RIGHT] == 0
    assert lake.get_probabilities(advice, START)[RIGHT] == 0.25


def test_events_count_toward_where_an_action_leads(festo):
    """A drill that was started breaks in the same step one time in fifty."""
    probabilities = festo.get_probabilities(festo.read("dm2.oclIsInState(running), -2, 0"), BROKEN)
    assert list(probabilities.values()) == approx_probabilities(
        *(0.02 if "dm2.start" in a else 1 for a in probabilities)
    )


def test_advice_makes_no_invalid_action_valid(festo):
    probabilities = festo.get_probabilities(festo.read("dm1.start(), +2, 0"), BROKEN)
    assert "dm1.start()" not in probabilities
    assert len(set(probabilities.values())) == 1


def test_conditions_read_real_variables(advised):
    cart = advised("cartpole")
    probabilities = cart.get_probabilities(
        cart.read("cart.push(left) when cart.angle > 0.05, -2, 0.25"), {"cart.angle": 0.1}
    )
    assert list(probabilities.values()) == approx_probabilities(0.25, 1)


@pytest.mark.parametrize(
    ("condition", "removed"),
    [
        ("Breaker.allInstances()->size() = 2", ["shared", "idle", "small"]),
        ("idle = null", ["idle"]),
        ("breaker1.rating = Voltage::low", []),
    ],
)
def test_conditions_know_which_objects_exist(advised, condition, removed):
    repair = advised("repair")
    probabilities = repair.get_probabilities(repair.read(f"{condition}, -2, 0"), {})
    assert [a for a in probabilities if not probabilities[a]] == [
        f"{name}.remove()" for name in removed
    ]


def test_a_distance_through_an_undefined_object_is_undefined(advised):
    repair = advised("repair")
    advice = repair.read("distance: fan.breaker.motors->size()\nfarthest: 3\nfan.breaker = null, 1")
    with pytest.raises(ModelError, match="distance is undefined"):
        repair.get_probabilities(advice, {})


def test_conditions_read_trained_estimates(advised):
    tank = advised(TESTS / "stored" / "tank.use")
    advice = tank.read("tank.fill() when tank.next() > 0, -2, 0")
    assert tank.get_probabilities(advice, {"tank.level": 2})["tank.fill()"] == 0


def test_advice_for_another_model_is_refused(lake, festo):
    with pytest.raises(ModelError, match="another model"):
        festo.get_probabilities(lake.read("[0,1], good"), {})


def test_chunk_size_does_not_change_the_policy(lake, monkeypatch):
    unchunked = lake.get_probabilities(lake.read_example("human10", 0.4), {"agent.tile": "r3c4"})
    monkeypatch.setattr(weights, "MAX_PAIRS", 1000)
    assert lake.get_probabilities(
        lake.read_example("human10", 0.4), {"agent.tile": "r3c4"}
    ) == pytest.approx(unchunked)


def test_inapplicable_advice_gives_a_warning(lake):
    lake.get_probabilities(
        lake.read("[0,1], +1\n[12,3], -2\n[1,1,1], 2\nagent.move when 1 > 2, 1"), START
    )
    assert [warning.location.line for warning in lake.warnings] == [2, 3, 4]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no advice in this file"),
        ("noAction", ":1: error: this is no advice"),
        ("noAction, 3", "from -2 to 2, and can't be `3`"),
        ("noAction, god", "Did you mean `good`?"),
        ("noAction, 1, 0,5", "this is no advice"),
        ("noAction, 1, nan", "the uncertainty is a number from 0 to 1"),
        ("\nline.switchTo(Hgh), 1", "Did you mean `line.switchTo(High)`?"),
        ("dm1.strat() when true, 1", "Did you mean `dm1.start()`?"),
        ("line.pn > 3, 1", "`pn`"),
        ("line.np + 1, 1", "Boolean"),
        ("[1,1], 1", "Mark a query, as in @Coordinates()"),
        ("uncertainity: 0.2\nnoAction, 1", "Did you mean `uncertainty`?"),
        ("uncertainty: 0\nuncertainty: 1\nnoAction, 1", "given twice"),
        ("distance: line.np\nnoAction, 1", "farthest"),
        ("farthest: 3\nnoAction, 1", "no distance"),
        ("distance: -line.np\nfarthest: 3\nnoAction, 1", "undefined or negative in the state"),
        ("noAction, 1".encode("utf-16"), "Save the file as UTF-8"),
        pytest.param("noAction, 1\n" * 20_001, "20,000 lines at most", id="long"),
    ],
)
def test_malformed_advice_reports_its_cause_and_file(festo, text, message):
    with pytest.raises(ModelError) as caught:
        festo.get_probabilities(festo.read(text), BROKEN)
    assert message in str(caught.value)
    assert "0.advice" in str(caught.value)
