"""Passes from a graph to a graph for the same function, which end with no division."""
