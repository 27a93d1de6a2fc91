"""The default reward for leaving a range that has `edge="fail"`."""

import umlrl


def test_optimal_policy_prefers_long_recovery_to_out_of_range_failure(model_file):
    path = model_file("""
        @Task(start="instance") model M
        class A attributes @Range(min="0", max="30", edge="fail") n : Integer init: 0
        operations up() post: n = n@pre + 1  down() post: n = n@pre - 1 end
        constraints context A @Goal() inv Full: n = 30""")
    assert umlrl.solve(path).policy().action({"a.n": 0}) == "a.up()"
