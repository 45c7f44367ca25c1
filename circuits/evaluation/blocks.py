"""Running a lane kernel on blocks of lanes, on several threads when the work is large."""

from collections.abc import Callable, Iterator

import numpy as np

from circuits.support.kernels import Array
from circuits.support.progress import progress
from circuits.support.settings import settings
from circuits.support.vectors import WIDTH, whole_vectors

# Wide blocks hide latency and Python's overhead, while their cells fit in a cache: (lanes, cells).
_WIDTHS = (4096, 1 << 15), (64, 1 << 20), (32, 1 << 24)
_THREADED_WORK = 1 << 23
_CHUNK_CELLS, _CHUNK_WORK = 1 << 20, 1 << 31


def aligned(rows: int, lanes: int) -> Array:
    """An empty float64 array whose vectors do not straddle cache lines."""
    cells = np.empty(rows * lanes + WIDTH)
    start = -cells.__array_interface__["data"][0] // 8 % WIDTH
    return cells[start : start + rows * lanes].reshape(rows, lanes)


def padded(lanes: Array) -> Array:
    """A fresh array of whole vectors, filled up with copies of the last lane."""
    count = lanes.shape[-1]
    result = np.empty((*lanes.shape[:-1], whole_vectors(count)))
    result[..., :count] = lanes
    if count % WIDTH:
        result[..., count:] = lanes[..., -1:]
    return result


def chunks(lanes: int, rows: int, steps: int) -> Iterator[slice]:
    """Slices of the lanes whose inputs, of `rows` cells each, fit in memory. Reports progress."""
    size = min(_CHUNK_CELLS // (rows + 1), _CHUNK_WORK // (steps + 1))
    size = whole_vectors(max(size, 4 * WIDTH * settings().threads))
    if lanes <= size:
        yield slice(0, lanes)
        return
    with progress("Evaluating modulo primes", lanes) as advance:
        for start in range(0, lanes, size):
            yield slice(start, stop := min(start + size, lanes))
            advance(stop - start)


def in_blocks(run: Callable[[slice], None], lanes: int, rows: int, steps: int) -> None:
    """Call `run` on slices that cover the lanes. A lane needs `rows` cells and `steps` steps."""
    threads = settings().threads if lanes * steps >= _THREADED_WORK else 1
    width = max(min(most, cells // rows) for most, cells in _WIDTHS) or 1
    width = whole_vectors(min(width, -(-lanes // threads)) or 1)
    blocks = [slice(start, min(start + width, lanes)) for start in range(0, lanes, width)]
    if threads == 1 or len(blocks) == 1:
        for block in blocks:
            run(block)
        return
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(run, blocks))  # Ctrl-C cancels the blocks that have not begun
