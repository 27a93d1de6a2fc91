"""The commands that `umlrl` and `python -m` on a generated package share, one in each module.

They import the runtime lazily, so that `--help` loads neither NumPy nor Numba.
"""
