"""Recipe -> an installed prefix; one folder for each installer."""
