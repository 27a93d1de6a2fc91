"""Uncertain advice in a model's own language, which guides its tabular agents.

The method is that of "Complex Model Transformations by Reinforcement Learning with Uncertain Human
Guidance". Conditions are compiled with the model, so the runtime receives only numbers.
"""
