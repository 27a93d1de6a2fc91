"""Define a plant, its state and its step. Nothing here needs the JIT compiler."""
