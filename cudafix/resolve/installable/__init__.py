"""What could be installed, judged by the same rules."""
