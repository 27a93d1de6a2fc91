"""Assumptions that close an open model: pool sizes, argument values, inputs and attribute ranges.

Each one has the effect of the mark that its table in the marks file would set, so confirming it
changes no behavior. The `assume_` passes add those marks to the model.
"""
