"""What a project's build would meet, and how the script gets it past that."""
