"""The best set that passes the rules, and why the rest is blocked."""
