"""Small models with known answers, and a loop that lets a controller run one."""

import umlrl

BROKEN = {"dm1.Status": "broken", "dm2.Status": "idle", "line.mode": "Light1"}
BROKEN |= {"line.np": 3, "line.p": 6}
SAFE = BROKEN | {"dm1.Status": "running"}


def build_box_state(spares, blown=True, burnt=False):
    return {"box.blown": blown, "box.burnt": burnt, "box.spares": spares}


# A fuse that has blown can be replaced while spares last; a delivery may bring one.
FUSE = """
@Task(start="instance", until="safe", discount="0.9", failure="-50")
model Fuse
class Box
attributes
  blown : Boolean init: true;
  burnt : Boolean init: false;
  @Range(min="0", max="2")
  spares : Integer init: 1;
  @Parameter()
  delivery : Real init: 0.1;
operations
  replace() begin self.blown := false; self.spares := self.spares - 1 end
    pre: blown and spares > 0
  bridge() begin self.burnt := true end
    pre: blown
  @Event(probability="self.delivery")
  deliver() begin self.spares := self.spares + 1 end
    pre: spares < 2
  @Event(probability="0.2")
  blow() begin self.blown := true end
    pre: not blown
  @Failure()
  fire() : Boolean = burnt
end
constraints
context Box inv Powered: not blown
"""

# Each pump is primed and then started. A seized one never runs again, and a shut hall stays shut.
PUMPS = """
@Task(start="instance", until="safe", discount="0.95")
model Pumps
enum Phase { tripped, primed, running, seized }
class Pump
attributes
  phase : Phase init: Phase::running;
  @Parameter()
  tripChance : Real init: 0.005;
operations
  prime() begin self.phase := Phase::primed end
    pre: phase = Phase::tripped and hall.open
  start() begin self.phase := Phase::running end
    pre: phase = Phase::primed and hall.open
  stop() begin self.phase := Phase::tripped end
    pre: phase = Phase::running and hall.open
  @Event(probability="self.tripChance")
  trip() begin self.phase := Phase::tripped end
    pre: phase = Phase::running and hall.open
end
class Hall
attributes
  open : Boolean init: true;
operations
  shut() begin self.open := false end
end
composition Housing between Hall[1] role hall Pump[*] role pumps end
constraints
context Pump
  @Goal()
  inv Runs: phase = Phase::running
"""


def build_pump_instance(count):
    """Return the SOIL script for a hall of `count` pumps, and its safe state."""
    names = [f"p{index}" for index in range(count)]
    lines = [f"!new Pump('{name}')\n!insert (hall, {name}) into Housing" for name in names]
    state = {f"{name}.phase": "running" for name in names} | {"hall.open": True}
    return "\n".join(["!new Hall('hall')", *lines]) + "\n", state


def run_until_safe(controller, path, state, seed=0, **settings):
    """Run an environment under `controller` until it is safe, and return the actions taken."""
    env, actions = umlrl.make(path, compiled=False, **settings), []
    env.reset(seed=seed, options={"state": state})
    while True:
        actions.append(controller.step(env.state))
        _, _, terminated, truncated, info = env.step(actions[-1])
        assert not info["invalid"]
        if terminated or truncated:
            assert info["is_success"]
            return actions
