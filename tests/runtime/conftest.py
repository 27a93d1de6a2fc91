from functools import cache

import pytest

from umlrl.api import load_plant

TANK = """
@Task(start="instance", until="safe", horizon="20", tick="0.1")
model Tank

enum Speed { off, slow, fast }

class Tank
attributes
  @Range(min="1", max="5", edge="block")
  level : Integer init: 4;
  speed : Speed init: Speed::off;
  leaking : Boolean init: false;
  drained : Integer init: 0;
  @Parameter()
  leakChance : Real init: 0.0;
operations
  @Reward(value="-0.5")
  drain()
  run(target : Speed)
  @Event(probability="self.leakChance")
  @Reward(value="-3")
  leak()
  @Event(probability="0")
  mend()
end

constraints
context Tank::drain()
  pre pumping: speed <> Speed::off
  post lower: level = level@pre - 1 and drained = drained@pre + 1
context Tank::run(target : Speed)
  post running: speed = target
context Tank::leak()
  pre whole: not leaking
  post broken: leaking
context Tank::mend()
  pre broken: leaking
  post whole: not leaking
context Tank
  @Goal()
  inv Low: level <= 2
  inv Tight: not leaking
"""


@pytest.fixture(scope="session")
def tank_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("tank") / "tank.use"
    path.write_text(TANK)
    return path


@pytest.fixture(scope="session")
def tank(tank_file):
    return load_plant(tank_file)


@pytest.fixture(scope="session")
def example(models):
    @cache
    def load_example(name):
        path = models / name / f"{name}.use"
        return load_plant(path if path.exists() else path.with_suffix(".xmi"))

    return load_example
