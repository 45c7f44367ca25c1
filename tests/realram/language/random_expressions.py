"""Random well-typed expressions, as text, chosen by a stream of bytes."""

DECIMALS = ["0.5", "0.1", "2.0", "1e-20", "1.25e+22"]
LONG_INTEGER = 2**130 + 2**64 + 1


class Expressions:
    def __init__(self, data):
        self.data = iter(data)
        self.word_size = self.pick([64, 64, 64, 63, 32, 16, 16, 12, 8, 8, 8, 6])
        self.visible = {}  # name -> the texts of its sizes
        self.fixed = set()  # names that sizes and termination depend on
        self.functions = {}  # name -> its parameters' names and ranks
        self.stops = {}  # a loop's counter -> the text of its bound
        self.inside = None  # the function being written

    def below(self, limit):
        return next(self.data, 0) % limit

    def pick(self, options):
        return options[self.below(len(options))]

    def names(self, kind):
        return [name for name in self.visible if name[0] == kind]

    def value(self, kind, depth=2):
        return self.word(depth) if kind in "wW" else self.real(depth)

    def nonzero(self, text, kind):
        """Nearly always: a zero divisor should end few cases."""
        return (
            text if self.below(30) == 29 else f"({text} | 1)" if kind == "w" else f"({text} + 0.3)"
        )

    def indices(self, sizes, depth):
        plain = [name for name in self.names("w") if name in self.fixed]
        return [
            self.pick(plain) if self.below(80) == 79 else self.index(size, depth) for size in sizes
        ]

    def index(self, size, depth):
        counters = [name for name in self.names("w") if self.stops.get(name) == size]
        counters += ["wt"] * (size in ("2", "3"))
        return self.pick([*counters * 3, "0", f"{self.word(depth - 1)} % ({size})"])

    def element(self, kind, depth):
        arrays = self.names(kind)
        if not arrays:
            return "1"
        name = self.pick(arrays)
        return f"{name}[{', '.join(self.indices(self.visible[name], depth))}]"

    def call(self, results, depth):
        """The text of a call, or None if no function fits."""
        candidates = [name for name in self.functions if name[0] in results]
        if not candidates:
            return None
        name = self.pick(candidates)
        arguments = ["wd - 1" if self.inside else self.pick(["1", "2", "3"])]
        for parameter, rank in self.functions[name]:
            arrays = [each for each in self.names(parameter[0]) if len(self.visible[each]) >= rank]
            if name == self.inside and self.below(2):  # passed on as it came
                arguments += [*self.visible[parameter], parameter]
            elif not rank:
                arguments.append(self.value(parameter[0], depth - 1))
            elif not arrays:
                return None
            else:
                sizes = self.visible[array := self.pick(arrays)]
                row = ", ".join(self.indices(sizes[:-rank], 0))
                arguments += [size if self.below(120) < 119 else "2" for size in sizes[-rank:]]
                arguments.append(f"{array}[{row}]" if row else array)
        return f"{name}({', '.join(arguments)})"

    def word(self, depth):
        def inner():
            return self.word(depth - 1)

        match self.below(18 if depth > 0 else 3):
            case 16:
                return f"({inner()} if {self.condition(depth - 1)} else {inner()})"
            case 17:
                return f"len({self.pick(self.names('W') + self.names('R'))})"
            case 1 | 2:
                return self.pick(self.names("w"))
            case 3 | 4:
                return self.element("W", depth)
            case 5 | 6 | 7:
                return f"({inner()} {self.pick([*'+-+-*&|^', '<<', '>>'])} {inner()})"
            case 8:
                return f"({inner()} {self.pick(['//', '%'])} {self.nonzero(inner(), 'w')})"
            case 9:
                return self.pick([f"(~{inner()})", f"(-{self.pick(self.names('w'))})"])
            case 10:
                return f"{self.pick(['min', 'max', 'mulhi'])}({inner()}, abs({inner()}))"
            case 11:
                return self.power(inner(), depth)
            case 12:
                return self.condition(depth - 1)
            case 13 | 14 | 15 if call := self.call("f", depth):
                return call
        size = self.word_size
        return str(self.pick([0, 1, 2, 3, 7, size - 1, size, 2 ** (size - 1), 2**size - 1]))

    def power(self, base, depth):
        return f"({base} ** {self.pick(['0', '1', '2', '5', f'({self.word(depth - 1)} % 7)'])})"

    def real(self, depth):
        """What may stand where a real is needed; by itself it may be a word."""

        def inner():
            return self.real(depth - 1)

        match self.below(17 if depth > 0 else 4):
            case 16:
                return f"({inner()} if {self.condition(depth - 1)} else {inner()})"
            case 1:
                return self.pick(DECIMALS)
            case 2:
                return self.word(0)
            case 4 | 5:
                return self.element("R", depth)
            case 6 | 7 | 8:
                return f"({inner()} {self.pick('+-*')} {inner()})"
            case 9:
                return f"({inner()} / {self.nonzero(inner(), 'r')})"
            case 10:
                return f"({self.pick(['-', 'abs', 'real'])}({inner()}))"
            case 11:
                operands = ", ".join(inner() for _ in range(2 + self.below(2)))
                return f"{self.pick(['min', 'max'])}({operands})"
            case 12:
                return self.pick([self.power(inner(), depth), f"({inner()} - {LONG_INTEGER})"])
            case 13:
                return self.word(depth)
            case 14 | 15 if call := self.call("fg", depth):
                return call
        return self.pick(self.names("r"))

    def condition(self, depth):
        sign = self.pick(["<", "<=", ">", ">=", "==", "!="])
        match self.below(9 if depth > 0 else 6):
            case 0 | 1:
                return f"({self.word(depth)} {sign} {self.word(depth)})"
            case 2:
                return f"(real({self.real(depth)}) {sign} {self.pick(['0', self.real(depth)])})"
            case 3:
                return f"({self.pick(['0', self.real(depth)])} {sign} real({self.real(depth)}))"
            case 4:  # a tie that only exact arithmetic sees
                value = self.real(depth)
                return f"(({value} + 0.1) / 3 * 3 - 0.1 {sign} {value})"
            case 5:
                return self.word(depth)
            case 6:
                return f"(not {self.condition(depth - 1)})"
        operands = [self.condition(depth - 1) for _ in range(2 + self.below(2))]
        return f"({self.pick([' and ', ' or ']).join(operands)})"
