import time

import cloudpickle
import pytest
from studies import probes

from umlrl.api import load_plant

cloudpickle.register_pickle_by_value(probes)

# A push succeeds with `probability`, so the optimum is known in closed form: see `optimum`.
LATCH = """
@Task(start="instance", until="safe", discount="0.9", horizon="30")
model Latch

enum Grade { plain, fine }

class Latch
attributes
  shut : Boolean init: false;
  @Parameter()
  probability : Real init: 0.5;
  @Parameter()
  grade : Grade init: Grade::plain;
operations
  @Draw(caught="bernoulli(self.probability)")
  push(caught : Boolean)
  begin
    self.shut := caught
  end
constraints
  @Goal()
  inv Shut: self.shut
end
"""


@pytest.fixture(scope="session")
def optimum():
    return lambda probability: (
        (10 * probability - (1 - probability)) / (1 - 0.9 * (1 - probability))
    )


@pytest.fixture(scope="session")
def latch(tmp_path_factory):
    path = tmp_path_factory.mktemp("latch") / "latch.use"
    path.write_text(LATCH)
    return path


@pytest.fixture(scope="session")
def plant(latch):
    return load_plant(latch)


@pytest.fixture(scope="session")
def wait_until():
    def poll_condition(condition):
        for _ in range(6000):
            if result := condition():
                return result
            time.sleep(0.02)
        raise AssertionError("the condition was still false after 120 s")

    return poll_condition
