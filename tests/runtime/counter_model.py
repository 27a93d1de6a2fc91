"""Write a one-action model whose reward identifies the version that runs."""

from umlrl.runtime.envs.environment import Environment

COUNTER = """
@Task(until="horizon")
model Counter
class Counter
attributes
  n : Integer init: 0;
operations
  @Reward(value="%d")
  count() begin self.n := self.n + 1 end
end
"""


def write_counter(directory, reward):
    (path := directory / "counter.use").write_text(COUNTER % reward)
    return path


def get_compiled_reward(plant):
    env = Environment(plant, compiled=True)
    env.reset()
    return env.step(1)[1]
