"""What a user can do, one file for each command. Only this layer hands one stage's result to another."""
