"""Analyses and transformations of the kernel IR. `manager` states their order and inputs.

A pass takes immutable IR and explicit inputs, and returns new IR or a result.
"""
