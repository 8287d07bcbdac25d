"""Read ELF files, fat binaries and wheels without loading them."""
