"""Removing the divisions from a graph that computes a polynomial.

`simplify` shares equal values, `cancel` cancels divisions against products, and `strassen` expands
the remaining ones in power series. `plan` combines these passes into plans.
"""
