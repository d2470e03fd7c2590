"""Does what works outside the sandbox work inside? See docs/transparency.md."""
