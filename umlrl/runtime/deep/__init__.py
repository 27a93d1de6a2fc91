"""Provide network policies and their learners. Only `learners` needs PyTorch."""
