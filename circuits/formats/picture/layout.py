"""A layered layout of a DAG (Sugiyama, Tagawa and Toda, 1981).

Each shape gets a layer, each layer an order with few crossings, and each shape a place in it.
"""

from bisect import bisect_right, insort
from collections.abc import Sequence
from graphlib import TopologicalSorter
from itertools import accumulate, pairwise
from statistics import fmean

from circuits.formats.picture.sketch import Wire
from circuits.support.settings import random_source

_GAP = 18  # pixels between neighbours
# More rounds than these made no visible difference. A large picture gets fewer, in proportion, so
# that its time stays near that of one with `_FULL_EFFORT_ITEMS` items, about a second.
_STARTS, _ORDER_SWEEPS, _PLACE_SWEEPS = 10, 5, 96
_FULL_EFFORT_ITEMS = 1000
_LEAST_PLACE_SWEEPS = 8  # with fewer, long wires zigzag
_SHRINK = 0.99  # keeps unconnected parts from drifting apart


class Layout:
    """Item i is at `x[i]` in layer `depth[i]`. The shapes come first, then the bends of wires.

    `routes` has the items along each wire, one in every layer from its target down to its source.
    """

    def __init__(self, widths: Sequence[float], wires: Sequence[Wire]) -> None:
        self._widths = list(widths)
        self.depth = _depths(len(widths), wires)
        self.routes = [self._route(wire) for wire in wires]
        self._above: list[list[tuple[int, int]]] = [[] for _ in self.depth]
        self._below: list[list[tuple[int, int]]] = [[] for _ in self.depth]
        for wire, route in zip(wires, self.routes, strict=True):
            for upper, lower in pairwise(route):
                side = wire.side if upper == wire.target else 0
                self._above[lower].append((upper, side))
                self._below[upper].append((lower, 0))
        self._layers: list[list[int]] = [[] for _ in range(max(self.depth) + 1)]
        for item, depth in enumerate(self.depth):
            self._layers[depth].append(item)
        self.x = [0.0] * len(self.depth)
        effort = min(1, _FULL_EFFORT_ITEMS / len(self.x))
        self._order(starts=max(1, round(effort * _STARTS)))
        self._place(sweeps=max(_LEAST_PLACE_SWEEPS, 2 * round(effort * _PLACE_SWEEPS / 2)))

    def _route(self, wire: Wire) -> list[int]:
        crossed = range(self.depth[wire.target] + 1, self.depth[wire.source])
        bends = range(len(self.depth), len(self.depth) + len(crossed))
        self.depth += crossed
        self._widths += [0] * len(crossed)
        return [wire.target, *bends, wire.source]

    def _pull(self, item: int, links: list[tuple[int, int]]) -> float:
        return fmean([self.x[other] + side / 4 for other, side in links] or [self.x[item]])

    def _order(self, starts: int) -> None:
        """Keep the order with the fewest crossings, from a few starts."""
        source, tries = random_source("layout"), []
        for _ in range(starts):
            for sweep in range(_ORDER_SWEEPS):
                self._sort_layers(upwards=sweep % 2 == 1)
                tries.append((self._all_crossings(), [list(layer) for layer in self._layers]))
            self.x = source.permutation(len(self.x)).tolist()
        self._layers = min(tries)[1]

    def _sort_layers(self, upwards: bool) -> None:
        """Sort each layer by the mean place of its neighbours in the layer before."""
        links = self._below if upwards else self._above
        for layer in self._layers[:: -1 if upwards else 1]:
            layer.sort(key=lambda item: self._pull(item, links[item]))
            for place, item in enumerate(layer):
                self.x[item] = place
        for layer in self._layers:
            self._swap_neighbours(layer)

    def _crossings(self, left: int, right: int) -> int:
        return sum(
            (self.x[a], a_side) > (self.x[b], b_side)
            for links in (self._above, self._below)
            for a, a_side in links[left]
            for b, b_side in links[right]
        )

    def _all_crossings(self) -> int:
        """Between two layers, the crossings are the inversions in the order of the wires' ends."""
        count = 0
        for layer in self._layers:
            passed: list[tuple[float, int]] = []
            for item in layer:
                ends = [(self.x[upper], side) for upper, side in self._above[item]]
                count += sum(len(passed) - bisect_right(passed, end) for end in ends)
                for end in ends:
                    insort(passed, end)
        return count

    def _swap_neighbours(self, layer: list[int]) -> None:
        for place in [*range(len(layer) - 1), *reversed(range(len(layer) - 1))]:
            left, right = layer[place : place + 2]
            if self._crossings(right, left) < self._crossings(left, right):
                layer[place : place + 2] = right, left
                self.x[right], self.x[left] = place, place + 1

    def _place(self, sweeps: int) -> None:
        """Move items towards their neighbours; the last pass centres gates over their operands."""
        for sweep in range(sweeps):
            is_last = sweep == sweeps - 1
            for layer in self._layers[:: -1 if sweep % 2 else 1]:
                links = [self._below[item] + self._above[item] * (not is_last) for item in layer]
                shrink = 1 if is_last else _SHRINK
                wanted = [shrink * self._pull(*pair) for pair in zip(layer, links, strict=True)]
                steps = ((self._widths[a] + self._widths[b]) / 2 + _GAP for a, b in pairwise(layer))
                for item, x in zip(layer, _spread(wanted, [0, *accumulate(steps)]), strict=True):
                    self.x[item] = x
        left = min(x - width / 2 for x, width in zip(self.x, self._widths, strict=True))
        self.x = [x - left for x in self.x]
        self.width = max(x + width / 2 for x, width in zip(self.x, self._widths, strict=True))


def _depths(count: int, wires: Sequence[Wire]) -> list[int]:
    """Each shape is just under the lowest one that uses it; an output is just over its gate."""
    users: dict[int, list[int]] = {shape: [] for shape in range(count)}
    for wire in wires:
        users[wire.source].append(wire.target)
    depths = [0] * count
    for shape in TopologicalSorter(users).static_order():
        depths[shape] = max((depths[user] + 1 for user in users[shape]), default=0)
    for wire in wires:
        if not users[wire.target]:
            depths[wire.target] = depths[wire.source] - 1
    return depths


def _spread(wanted: list[float], offsets: list[float]) -> list[float]:
    """The places nearest to `wanted` that are as far apart as `offsets`: isotonic regression."""
    blocks: list[tuple[float, int]] = []  # the mean shift of a run that moves as one; its length
    for x, offset in zip(wanted, offsets, strict=True):
        mean, length = x - offset, 1
        while blocks and blocks[-1][0] > mean:
            other, more = blocks.pop()
            mean, length = (mean * length + other * more) / (length + more), length + more
        blocks.append((mean, length))
    shifts = [mean for mean, length in blocks for _ in range(length)]
    return [shift + offset for shift, offset in zip(shifts, offsets, strict=True)]
