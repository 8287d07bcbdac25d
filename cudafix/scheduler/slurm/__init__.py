"""Slurm, through sinfo and srun."""
