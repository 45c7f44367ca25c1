"""Section 4.1 as two growth curves: the steps that MAR and VMAR of f_aff take.

`python -m benchmarks.separation FILE.svg` prints them, and draws them.
"""

import sys
from fractions import Fraction

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

import realram

SIZES = {"faff_mar": [2, 4, 6, 8, 10, 12, 20, 30, 40, 50], "faff_vmar": [2, 4, 6, 8, 10, 12]}


def steps(name: str, n: int) -> int:
    """At evidence that fixes every y, to those of a solution, and leaves x and z free."""
    x = np.arange(n) % 2
    y = 1 ^ x[:, None, None] ^ x[None, :, None] ^ x[None, None, :]
    half = Fraction(1, 2)
    run = realram.load(name).run(n=n, x=[half] * n, y=y, z=[half] * n**3)
    assert run.result == half ** (n + n**3), "one assignment agrees with this evidence"
    return run.steps


def main(path: str) -> None:
    figure = Figure((4.5, 3), layout="constrained")
    axes = figure.add_subplot(yscale="log", xlabel="n, for 2n³ + n variables", ylabel="steps")
    for (name, sizes), query in zip(SIZES.items(), ("MAR", "VMAR"), strict=True):
        counts = [steps(name, n) for n in sizes]
        print(
            name,
            *(f"n = {n}: {count:,}" for n, count in zip(sizes, counts, strict=True)),
            sep="\n  ",
        )
        axes.plot(sizes, counts, marker="o", markersize=3, label=f"{query}, by {name}")
    axes.legend(frameon=False)
    with rc_context({"svg.hashsalt": "realram", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    main(sys.argv[1])
