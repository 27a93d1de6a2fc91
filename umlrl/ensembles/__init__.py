"""Ensembles and estimates: extensions of the core language, as passes that the pipeline runs.

`@Ensemble` and `@Role` are lowered to ordinary objects, links and one event. `@Estimate` is lowered
to a query body with a `Prediction`. Neither `analysis` nor `codegen` imports this package.
"""
