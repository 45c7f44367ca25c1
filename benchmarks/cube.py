"""Definitions on bits: the states that the multilinear extension explores in a second.

The peer is a prototype of the same method in about a hundred lines of Python, which built no
circuit. It is not kept, so its rates are given here, as measured on an AMD EPYC with AVX-512.
"""

import random
import time
from fractions import Fraction
from functools import partial
from math import comb, prod

from flint import fmpq

import realram
from benchmarks.harness import Quantity, Row, best_times
from circuits.evaluation.exact import exact_values

NO_NEIGHBOURS = """
param word n
input real x[n]
real product = 1
for i in 0..n {
  if x[i] == 1 {
    if i > 0 and x[i - 1] == 1 { return 0 }
    product *= 2
  }
}
return product
"""
FORWARD = """
param word n
param word h
param real step[h, h]
param real lit[h]
input real x[n]
real mass[h]
mass[0] = 1
for t in 0..n {
  real seen[h]
  for s in 0..h { seen[s] = mass[s] * (lit[s] if x[t] == 1 else 1 - lit[s]) }
  for s in 0..h {
    mass[s] = 0
    for r in 0..h { mass[s] += seen[r] * step[r, s] }
  }
}
real sum
for s in 0..h { sum += mass[s] }
return sum
"""
QUEENS = """
param word n
input real board[n, n]
word taken[3, 2 * n]
for r in 0..n {
  word count = 0
  for c in 0..n {
    if board[r, c] == 1 {
      if count or taken[0, c] or taken[1, r + c] or taken[2, n + r - c] { return 0 }
      count = 1; taken[0, c] = 1; taken[1, r + c] = 1; taken[2, n + r - c] = 1
    }
  }
  if not count { return 0 }
}
return 1
"""
MAJORITY = """
param word n
param word weight[n]
param word needed
input real yes[n]
word sum
for i in 0..n { if yes[i] == 1 { sum += weight[i] } }
return sum >= needed
"""


def _lamps(n):
    total = sum(comb(n + 1 - lit, lit) << lit for lit in range(n // 2 + 2))
    return realram.parse(NO_NEIGHBOURS).bind(n=n), total


def _forward(n):
    rows = [[1 + (3 * r + s * s) % 7 for s in range(4)] for r in range(4)]
    step = [[Fraction(entry, sum(row)) for entry in row] for row in rows]
    return realram.parse(FORWARD).bind(n=n, step=step, lit=[0.1, 0.3, 0.6, 0.8]), 1


def _queens():
    return realram.parse(QUEENS).bind(n=8), 92


def _vote():
    source = random.Random(51)
    weights = [3 + int(source.expovariate(1 / 9)) for _ in range(51)]
    weights[0] += 1 - sum(weights) % 2  # with an odd sum, exactly half of the coalitions win
    program = realram.parse(MAJORITY).bind(weight=weights, needed=sum(weights) // 2 + 1)
    return program, 2**50


def _microseconds_a_state(prepare, their_states, their_seconds):
    program, total = prepare()
    graph, states = program.extension()
    halves = [fmpq(1, 2)] * graph.variable_count
    assert exact_values(graph, halves) == [total * prod(halves)], "the sum of f is wrong"
    [seconds] = best_times([program.extension], time.process_time)
    return Quantity(1e6 * seconds / states, "µs", 1e6 * their_seconds / their_states)


ROWS = [
    Row(f"Cube, time for a state: {name}", partial(_microseconds_a_state, *case), "prototype", 10)
    for name, *case in (
        ("no lit neighbours, n = 300", partial(_lamps, 300), 599, 0.1),
        ("no lit neighbours, n = 3,000", partial(_lamps, 3000), 599, 0.1),
        ("HMM likelihood, n = 200", partial(_forward, 200), 200, 0.2),
        ("eight queens", _queens, 10_499, 9),
        ("a vote among 51", _vote, 13_754, 2),
    )
]
