"""The intermediate representation: one graph, its builder, and what can be read off its shape."""
