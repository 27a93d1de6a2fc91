"""Provide the model-independent utilities of the runtime: errors, files, caches and databases."""
