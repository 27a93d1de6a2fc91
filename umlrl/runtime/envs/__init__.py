"""Provide the Gymnasium environments of a plant: single, vectorized and traced."""
