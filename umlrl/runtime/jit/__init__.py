"""Run generated code as machine code. No other package imports Numba or llvmlite.

`compiler` compiles a function and all that it calls into one object file, `loader` caches and links
that file, and an `Engine` or `call_compiled` calls it. Only a cache miss imports Numba.

Numba's public `njit` compiles each function separately and first loads its NumPy support, which is
too slow for a model that is compiled on every edit. So `compiler`, `target`, `control_flow` and
`numba_types` use some of its internals, all of which `tests/runtime/jit/test_numba_contract.py`
checks by name.
"""
