"""Directories that tests in several packages read."""

from pathlib import Path

TESTS = Path(__file__).parent
ROOT = TESTS.parent
MODELS = ROOT / "models"
SAFETY_CASES = TESTS / "cases" / "safety"
