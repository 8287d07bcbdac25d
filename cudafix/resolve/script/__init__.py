"""From the chosen set to the variables and folders of the script."""
