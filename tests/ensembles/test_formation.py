"""Ensemble formation, compared with a direct implementation of its specification."""

import random

import pytest

import umlrl

CREWS = """
@Task(until="horizon") model Crews
class Person attributes @Parameter() skill : Integer init: 0; @Parameter() fit : Boolean init: true;
  tired : Integer init: 0
operations @Reward() busy() : Integer = if team.isDefined() then 1 else 0 endif
end
abstract class Group attributes
  @Parameter() wanted : Boolean init: true; @Parameter() urgency : Integer init: 0;
  @Parameter() least : Integer init: 0; @Parameter() most : Integer init: 9;
end
@Ensemble(situation="wanted", priority="urgency") class Team < Group
operations @Event() toil() begin for p in self.members do p.tired := p.tired + 1 end end end
@Ensemble(situation="wanted", priority="urgency") class Watch < Group end
@Ensemble(within="team", priority="100") class Lead attributes formed : Boolean end
association Teams between Team[0..1] role team
  @Role(where="member.fit and member.watches->isEmpty()", min="least", max="most",
        utility="member.skill")
  Person[0..3] role members end
association Watches between Watch[0..2] role watches
  @Role(where="member.team.isUndefined()", size="least") Person[*] role guards end
association Leads between Lead[0..1] Team[1] role team end
association Heads between Lead[0..1] role lead
  @Role(among="team.members", utility="-member.skill", min="1") Person[0..1] role head end
"""
PEOPLE, GROUPS = [f"p{n}" for n in range(7)], ["t0", "t1", "t2", "w0", "w1", "w2"]
CLASSES = {"p": "Person", "t": "Team", "w": "Watch"}
SOIL = "\n".join(f"!new {CLASSES[name[0]]}('{name}')" for name in PEOPLE + GROUPS)


def form_greedily(parameters):
    members, team, watches = {}, {}, {name: [] for name in PEOPLE}
    for group in sorted(GROUPS, key=lambda name: -parameters[f"{name}.urgency"]):
        min_size, free = parameters[f"{group}.least"], [name for name in PEOPLE if name not in team]
        if group[0] == "t":
            eligible = [name for name in free if parameters[f"{name}.fit"] and not watches[name]]
            eligible.sort(key=lambda name: -parameters[f"{name}.skill"])
            chosen = eligible[: min(3, parameters[f"{group}.most"])]
        else:
            chosen = [name for name in free if len(watches[name]) < 2][:min_size]
        if parameters[f"{group}.wanted"] and len(chosen) >= min_size:
            members[group] = sorted(chosen)
            for name in chosen:
                team.update({name: group}) if group[0] == "t" else watches[name].append(group)
    return members


def test_formation_matches_greedy_reference_on_random_states(model_file):
    plant = umlrl.make(model_file(CREWS, SOIL)).plant
    rng, kernel_state = random.Random(0), plant.create_state()
    for _ in range(300):
        parameters = {f"{name}.skill": rng.randrange(4) for name in PEOPLE}
        parameters |= {f"{name}.fit": rng.random() < 0.8 for name in PEOPLE}
        for name in GROUPS:
            parameters |= {
                f"{name}.{key}": rng.randrange(4) for key in ("urgency", "least", "most")
            }
            parameters[f"{name}.wanted"] = rng.random() < 0.8
        before = kernel_state.read_values(plant.metadata.variables)
        kernel_state.write_values(plant.metadata.parameters, parameters)
        plant.steps.run_tick(kernel_state)
        state, members = (
            kernel_state.read_values(plant.metadata.variables),
            form_greedily(parameters),
        )
        assert {name for name in GROUPS if state[f"{name}.formed"]} == members.keys()
        for group in GROUPS[3:]:
            assert state[f"{group}.guards"] == members.get(group, [])
        for group in GROUPS[:3]:
            team_members = members.get(group, [])
            assert [name for name in PEOPLE if state[f"{name}.team"] == group] == team_members
            head = min(team_members, key=lambda name: parameters[f"{name}.skill"], default=None)
            assert state[f"lead_{group}.head"] == head
            assert state[f"lead_{group}.formed"] == bool(team_members)
        for name in PEOPLE:
            worked = state[f"{name}.team"] is not None
            assert state[f"{name}.tired"] == before[f"{name}.tired"] + worked
        assert plant.steps.has_valid_links(kernel_state)


DOORS = """
@Task(until="horizon") model Doors
class Door attributes @Reconfigurable() open : Boolean init: false;
  @Range(min="0", max="99", edge="clip") rang : Integer init: 0 end
class Guest attributes banned : Boolean init: false
operations @Event(probability="0") ban() begin self.banned := true end end
@Ensemble(situation="door.open") abstract class Access
operations @Event(after="2") ring() begin self.door.rang := self.door.rang + 1 end end
class Day < Access end
@Ensemble(situation="not door.open", copies="2") class Night < Access end
association At between Access[*] Door[1] end
association Lists between Door[*] Guest[*] role listed end
association Admits between Access[*] role passes
  @Role(among="door.listed", where="not member.banned") Guest[*] role admitted end
constraints context Guest inv mayEnter: Day.allInstances()->exists(d | d.admitted->includes(self))
"""
GUESTS = """
!new Door('front')\n!new Door('back')\n!new Guest('ann')\n!new Guest('bob')
!insert (front, ann) into Lists\n!insert (back, bob) into Lists
!new Day('mine')\n!insert (mine, front) into At
"""


@pytest.fixture
def doors(inline_model):
    return inline_model(DOORS, GUESTS).reset_to()


def test_each_combination_of_static_roles_gets_ensembles(doors):
    formed = [name.removesuffix(".formed") for name in doors.variables if name.endswith(".formed")]
    nights = [f"night_{door}_{n}" for door in ("front", "back") for n in (1, 2)]
    assert formed == ["mine", "day_back", *nights]


def test_role_domain_has_only_possible_members(doors):
    assert doors.variables["mine.admitted"] == "any of ann"
    with pytest.raises(umlrl.ModelError, match="can't be"):
        doors.reset_to(mine_admitted=["bob"])


def test_ensembles_form_after_action_and_before_invariants(doors):
    doors.step()
    assert doors.info["failing"] == ("ann.mayEnter", "bob.mayEnter")
    doors.step("front.open.set(true)")
    assert doors.info["failing"] == ("bob.mayEnter",)
    assert (doors["mine.formed"], doors["night_front_1.formed"]) == (True, False)
    doors.env.fire("ann.ban()")
    assert doors["mine.admitted"] == ["ann"]
    doors.step()
    assert (doors["mine.formed"], doors["mine.admitted"]) == (True, [])


def test_timer_runs_only_while_ensemble_is_formed(doors):
    for action in ("noAction", "front.open.set(true)", "front.open.set(false)"):
        doors.step(action)
    assert (doors["front.rang"], doors["back.rang"]) == (0, 2)


def test_members_and_ensembles_can_be_pooled(inline_model):
    plant = inline_model(
        """@Task(until="horizon") model M
        class Desk operations hire() begin declare x : Temp; x := new Temp end
          fire(x : Temp) begin destroy x end
          open() begin declare x : Shop; x := new Shop end
          @Reward() staffed() : Integer = Shop.allInstances().staff->size() end
        @Pool(size="2") class Temp end
        @Pool(size="2") @Ensemble() class Shop end
        association Works between Shop[0..1] @Role(size="1") Temp[*] role staff end""",
        "!new Desk('desk')",
    ).reset_to()
    actions = ["desk.hire()", "desk.open()", "desk.hire()", "desk.open()", "desk.fire(temp1)"]
    assert [plant.step(name) for name in actions] == [0, 1, 1, 2, 1]
    assert (plant["temp2.shop"], plant["shop2.formed"]) == ("shop1", False)


def test_ordered_role_is_sorted_by_utility(inline_model):
    plant = inline_model(
        """@Task(until="horizon") model M
        class Job attributes due : Integer end
        @Ensemble() class Queue operations @Reward() head() : Integer = jobs->first().due end
        association Waits between Queue[0..1] @Role(utility="-member.due") Job[*] role jobs ordered
        end""",
        "!new Job('a')\n!new Job('b')\n!new Job('c')\n!a.due := 5\n!c.due := 2",
    ).reset_to()
    assert plant.step() == 2
    # One whose utility is undefined is no candidate.
    assert [plant[f"{name}.queue.position"] for name in "abc"] == [2, 0, 1]
