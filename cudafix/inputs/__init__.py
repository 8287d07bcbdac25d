"""What the user gives: options, settings files and snapshots."""
