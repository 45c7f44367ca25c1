"""Values on batches of float64 points, each with a proof of its accuracy.

Each pass costs more than the last, and gets only the points that are still NaN: plain floats where
nothing cancels, floats with error radii, double-doubles with unbounded exponents, and exact VMAR.
"""

from functools import cache
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from circuits.evaluation.floats.balls import ball_values
from circuits.evaluation.floats.lanes import nearest_float
from circuits.evaluation.floats.positive import positive_values
from circuits.evaluation.floats.wide import wide_values
from circuits.queries.points import table_values
from circuits.queries.semantics import multilinear_graph
from circuits.support.errors import InputError
from circuits.support.kernels import Array
from circuits.support.rationals import to_rational

if TYPE_CHECKING:
    from circuits.model import Model


def evaluate(model: "Model", points: ArrayLike) -> Array:
    """The value at each row of `points`, to a relative 1e-9 wherever float64 can hold it.

    Points are converted to float64, and each coordinate then means its shortest decimal.
    """
    table = _as_table(points, model.variables)
    values = positive_values(model.graph, table)
    graphs = [model.graph, *(multilinear_graph(other, model.table) for other in model.alternatives)]
    for costlier, graph in product((ball_values, wide_values), graphs):
        if len(missed := np.flatnonzero(np.isnan(values))) == 0:
            return values
        rest = table if len(missed) == len(table) else table[missed]
        values[missed] = costlier(graph, rest)
    missed = np.flatnonzero(np.isnan(values))
    distinct, which = np.unique(table[missed], axis=0, return_inverse=True)
    number = cache(to_rational)
    rows = [[*map(number, row)] for row in distinct.tolist()]
    exact = [*map(nearest_float, table_values(model.graph, rows))]
    values[missed] = np.array(exact)[which.ravel()]
    return values


def _as_table(points: ArrayLike, variables: tuple[str, ...]) -> Array:
    wanted = f"points must have the shape (m, {len(variables)}), with a row for each point"
    try:
        table = np.asarray(points)
    except ValueError:
        raise InputError(f"{wanted}, but the rows differ in length") from None
    if table.shape == (0,):
        table = table.reshape(0, len(variables))
    if table.ndim != 2 or table.shape[1] != len(variables):
        raise InputError(f"{wanted}, not {table.shape}")
    if table.dtype.kind not in "biuf":
        table = np.vectorize(lambda cell: nearest_float(to_rational(cell)), [float])(table)
    table = np.require(table, np.float64, ["C", "ALIGNED", "WRITEABLE"])
    if not np.isfinite(table).all():
        row, column = np.argwhere(~np.isfinite(table))[0]
        place = f"points[{row}, {column}], the value of {variables[column]},"
        raise InputError(f"{place} is {table[row, column]}: it must be a finite float64")
    return table
