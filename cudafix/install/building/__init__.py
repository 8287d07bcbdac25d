"""Get a project's source, and build a wheel from a copy of it."""
