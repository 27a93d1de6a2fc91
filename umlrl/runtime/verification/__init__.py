"""Exhaustive checks of a model and its controller, and the safety shield."""
