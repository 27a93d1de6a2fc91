"""Masked random walks through an environment."""

import random


def walk_randomly(env, step_count, seed=0):
    """Return the states that `step_count` uniformly chosen valid actions lead through."""
    generator = random.Random(seed)
    _, info = env.reset(seed=seed)
    trajectory = [env.state]
    for _ in range(step_count):
        valid = (
            name for name, bit in zip(env.action_names, info["action_mask"], strict=True) if bit
        )
        *_, terminated, truncated, info = env.step(generator.choice(sorted(valid)))
        trajectory.append(env.state)
        if terminated or truncated:
            _, info = env.reset()
    return trajectory
