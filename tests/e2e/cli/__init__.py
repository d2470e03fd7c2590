"""The command line, and the manual that describes it."""
