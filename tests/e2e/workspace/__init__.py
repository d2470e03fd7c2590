"""Staged and dry runs, with diff, apply and discard."""
