"""Change the served Python's packages: pip or uv fills a scratch folder, and a transaction swaps the files in."""
