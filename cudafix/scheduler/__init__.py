"""List a cluster's nodes and run jobs on them; one folder for each scheduler."""
