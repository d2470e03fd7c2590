"""The Landlock backend."""
