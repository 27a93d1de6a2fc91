"""Analysis: derive the variables, actions, events, rewards and task of an MDP from a model.

The modules here are passes and their results. `umlrl.pipeline.passes.analyze` runs them in order,
and returns a `spec.MdpSpec`.
"""
