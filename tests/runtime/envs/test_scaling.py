"""A larger instance changes a package's data, and not its code."""

import re
import runpy
from pathlib import Path

from umlrl.api import load_plant
from umlrl.runtime.envs.environment import Environment


def test_flow_line_code_differs_only_in_its_numbers(models, tmp_path):
    directory, masked_sources = models / "flowline", []
    commands = runpy.run_path(str(directory / "instance.py"))["generate_commands"]
    for station_count in (10, 100, 1000):
        (instance := tmp_path / "line.soil").write_text("\n".join(commands(station_count)))
        plant = load_plant(directory / "flowline.use", instance)
        sources = sorted(Path(plant.steps.__file__).parent.glob("*.py"))
        masked_sources.append(
            [re.sub(r"\d[\d_,]*", "0", source.read_text("utf-8")) for source in sources]
        )
        assert len(plant.metadata.actions) == 1 + 2 * station_count
    assert masked_sources[0] == masked_sources[1] == masked_sources[2]

    env = Environment(plant)
    env.reset(seed=0)
    for _ in range(5):
        env.step(0)
    assert env.compiled, "a large plant must compile after fewer warm-up steps"
