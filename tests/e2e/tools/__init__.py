"""`pinfold learn`, `probe` and `tool`, and --trace."""
