"""Real development tools in the sandbox."""
