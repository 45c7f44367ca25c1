"""A program on the cube {0, 1}ⁿ: its result at each corner, and their multilinear extension."""
