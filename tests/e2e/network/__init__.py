"""Network isolation, and egress through the broker."""
