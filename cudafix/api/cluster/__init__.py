"""Probe and check on a cluster's nodes."""
