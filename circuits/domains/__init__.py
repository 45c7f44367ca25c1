"""The number domains that a graph is evaluated over."""
