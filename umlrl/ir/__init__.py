"""Define the intermediate representation: the typed model, its lowering and diagnostics."""
