"""Recipe -> manifest, lock files and an installed prefix, through the pixi program."""
