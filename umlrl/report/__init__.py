"""One HTML page about a model and its policy, which needs no other file and no network."""
