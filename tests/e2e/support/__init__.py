"""Fixtures and functions that the tests share."""
