"""`pinfold serve`."""
