"""Training of `@Estimate` queries: collect examples, fit estimators, and convert them to trees.

A plant runs on the trees of `core.estimates` alone, without scikit-learn or this package.
"""

# These are here so that `--help` can show them without importing NumPy.
DEFAULT_ROUND_COUNT = 2
DEFAULT_EPISODE_COUNT = 200
"""Episodes per round."""
