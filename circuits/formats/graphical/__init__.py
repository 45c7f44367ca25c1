"""Bayesian and Markov networks: read from `.bif` or `.uai`, and compiled by elimination."""

from circuits.formats.graphical import bif, uai
from circuits.formats.graphical.elimination import compiled
from circuits.formats.graphical.network import Network
from circuits.formats.request import Request
from circuits.ir.variables import DescribedGraph


def read_network(request: Request) -> Network:
    return (bif if request.path.suffix.lower() == ".bif" else uai).read(request)


def read(request: Request) -> DescribedGraph:
    network = read_network(request)
    return DescribedGraph(compiled(network), network.table)
