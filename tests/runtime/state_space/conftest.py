from runtime.solver.conftest import compile_model, festo, mazes  # noqa: F401
