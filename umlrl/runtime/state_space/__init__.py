"""Enumerate a model's states and transitions, for the solver and the tabular agents.

The functions here that take structs are compiled once for all models; see `jit.loops`.
"""
