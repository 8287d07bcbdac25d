"""Judge the installed packages by what was read from their files."""
