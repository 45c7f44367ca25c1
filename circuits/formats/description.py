"""What `.circuit` and `.json` files say about a circuit besides its graph, as JSON."""

import json
import re
from collections.abc import Callable
from itertools import chain
from typing import Any

from circuits.formats.request import Request
from circuits.ir.graph import Graph
from circuits.ir.variables import DescribedGraph, Semantics, VariableTable
from circuits.support.rationals import to_rational

_SURROGATE = re.compile("[\ud800-\udfff]")


def stored_names(circuit: DescribedGraph) -> tuple[str, ...]:
    """A name for each variable of `circuit.graph`: a network circuit has the complements too."""
    return tuple(name for name, _ in circuit.table.inputs())


def describe(circuit: DescribedGraph) -> dict[str, Any]:
    extras = {
        "semantics": circuit.table.semantics == "network" and circuit.table.semantics,
        "states": {name: dict(states) for name, states in circuit.table.states.items()},
        "notes": circuit.notes,
    }
    return {"variables": stored_names(circuit)} | {key: it for key, it in extras.items() if it}


def parse_object(request: Request, text: str | bytes) -> dict[str, Any]:
    try:
        parsed = json.loads(text, parse_float=to_rational)
    except json.JSONDecodeError as error:
        cause = f"this is not JSON: {error.msg.lower()} (column {error.colno})"
        raise request.error(cause, error.lineno) from None
    except RecursionError:
        raise request.error("its brackets are nested too deeply") from None
    except ValueError as error:
        raise request.error(str(error)) from None
    if not isinstance(parsed, dict):
        raise request.error("a circuit is a JSON object, in braces")
    return parsed


def is_index(value: object, count: int) -> bool:
    return type(value) is int and 0 <= value < count


def texts(request: Request, fields: dict[str, Any], key: str) -> tuple[str, ...]:
    items = fields.get(key)
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        raise request.error(f'"{key}" must be a list of strings')
    return tuple(items)


def described_circuit(
    request: Request, fields: dict[str, Any], read_graph: Callable[[int], Graph]
) -> DescribedGraph:
    """The inverse of `describe`. `read_graph` is given the number of stored variables."""
    fields = {"semantics": "multilinear", "states": {}, "notes": []} | fields
    stored = names = texts(request, fields, "variables")
    request.check_distinct(names, "variables")
    if fields["semantics"] not in ("multilinear", "network"):
        raise request.error('"semantics" must be "multilinear" or "network"')
    if fields["semantics"] == "network":
        if len(stored) % 2:
            raise request.error("a network circuit lists its variables, then their complements")
        names = stored[: len(stored) // 2]
    states = _states(request, fields["states"], len(names))
    notes = texts(request, fields, "notes")
    if _SURROGATE.search("".join(chain(stored, notes, states, *states.values()))):
        raise request.error("a name or a note is not valid Unicode")
    table = VariableTable(names, states, Semantics(fields["semantics"]))
    return DescribedGraph(read_graph(len(stored)), table, notes)


def _states(request: Request, groups: Any, count: int) -> dict[str, dict[str, tuple[int, int]]]:
    try:
        states = {
            name: {state: (index, bit) for state, (index, bit) in group.items()}
            for name, group in groups.items()
        }
        literals = (literal for group in states.values() for literal in group.values())
        if all(is_index(index, count) and is_index(bit, 2) for index, bit in literals):
            return states
    except (AttributeError, TypeError, ValueError):
        pass
    raise request.error('"states" must be {name: {state: [index of a variable, 0 or 1]}}')
