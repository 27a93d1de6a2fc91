"""Provide the base class of all policies, table policies, their files and their evaluation."""
