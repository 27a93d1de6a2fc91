"""The functions that generated code calls.

Like generated code, they run both in CPython and under Numba, so they keep to its subset of Python.
Every parameter and result is annotated `State`, `int`, `float`, `bool` or None, and only
`get_items` returns a buffer. Globals are numbers, tables (lists of numbers), other such functions,
or `math`. The code generator takes the type of a call from these annotations.

The exceptions, which run only in CPython, are `make_model_error` and the module `heuristics`.
"""
