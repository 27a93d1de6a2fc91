"""Tokenize and parse OCL, SOIL, USE and Complete OCL into untyped syntax trees."""
