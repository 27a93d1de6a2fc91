"""Read model files into a typed model, and run shell commands and instance scripts on it."""
