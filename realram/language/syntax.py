"""The tree of a program. `at` is a position in `Sources`; the checker fills in the defaults."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import dataclass_transform

Span = tuple[int, int]
EXACT = frozenset({"+", "-", "*", "/"})
COMPARISONS = frozenset({"==", "!=", "<", "<=", ">", ">="})


@dataclass_transform(eq_default=False, field_specifiers=(field,))
def node(cls: type) -> type:
    return dataclass(slots=True, eq=False, repr=False)(cls)


@node
class Variable:
    name: str
    at: int
    real: bool
    rank: int
    top_level: bool
    changes: bool = False  # after its declaration
    volatile: bool = False  # a call may change it


@node
class Expression:
    at: int
    real: bool = field(default=False, kw_only=True)  # by its own parts, wherever it stands


@node
class Number(Expression):
    """digits × 10^exponent."""

    digits: int
    exponent: int


@node
class Text(Expression):
    value: str


@node
class ArrayLiteral(Expression):
    items: list[Expression]


@node
class Reference(Expression):
    """A variable, or one of its rows or elements."""

    name: str
    indices: list[Expression]
    variable: Variable = field(init=False)
    rank: int = 0  # of what is left after the indices
    written: bool = False
    beside_call: bool = False  # the same statement calls a function


@node
class Call(Expression):
    name: str
    arguments: list[Expression]
    function: Function | None = None  # None for a built-in
    nested: bool = False  # an argument calls a function


@node
class Unary(Expression):
    operator: str
    operand: Expression


@node
class Conditional(Expression):
    """`value if condition else otherwise`."""

    condition: Expression
    value: Expression
    otherwise: Expression


@node
class Link:
    at: int
    operator: str
    operand: Expression


@node
class Chain(Expression):
    """Operators of one precedence, applied from the left. The last one tells what kind it is."""

    first: Expression
    links: list[Link]

    @property
    def operator(self) -> str:
        return self.links[-1].operator

    @property
    def operands(self) -> list[Expression]:
        return [self.first, *(link.operand for link in self.links)]


@node
class Block:
    statements: list[Statement]


@node
class Declaration:
    """`role` is param, input, output, const (a size that is worked out beforehand), or None."""

    at: int
    role: str | None
    real: bool
    name: str
    sizes: list[Expression]
    size_spans: list[Span]
    value: Expression | Block | None = None
    value_span: Span = (0, 0)
    variable: Variable = field(init=False)

    @property
    def is_loaded(self) -> bool:
        """Whether its value is in memory when the program starts."""
        return self.role not in (None, "output")


@node
class Assignment:
    at: int
    target: Reference
    operator: str  # empty for a plain =
    value: Expression


@node
class If:
    arms: list[tuple[Expression, Block]]
    otherwise: Block | None


@node
class Loop:
    at: int
    body: Block
    changed: set[Variable] = field(init=False)


@node
class While(Loop):
    condition: Expression


@node
class For(Loop):
    name: str
    reverse: bool
    start: Expression
    stop: Expression
    step: Expression | None
    variable: Variable = field(init=False)


@node
class Jump:
    at: int
    keyword: str


@node
class Return:
    at: int
    value: Expression | None


@node
class Require:
    at: int
    condition: Expression
    message: str


@node
class Print:
    at: int
    arguments: list[Expression]


@node
class Function:
    at: int
    name: str
    parameters: list[Declaration]
    stated: str | None  # the type after `->`
    body: Block
    result: str | None = None
    uses: list[Use] = field(default_factory=list)

    @property
    def callees(self) -> list[Function]:
        return [use.function for use in self.uses if isinstance(use, Call) and use.function]


@node
class Import:
    at: int
    file: str


Statement = (
    Declaration | Assignment | Call | If | While | For | Jump | Return | Require | Print | Block
)
TopLevel = Statement | Function | Import
Use = Reference | Call
