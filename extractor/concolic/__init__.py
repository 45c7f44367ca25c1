"""Reaching the branches that random points miss."""
