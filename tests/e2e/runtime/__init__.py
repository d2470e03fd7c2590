"""A run from start to end: streams, limits, termination and the result."""
