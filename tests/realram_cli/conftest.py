import pytest

from tests.realram_cli.calling import save

PROGRAMS = {
    "coins.ram": """
        param word n = 3
        input real x[n]
        real p = 1
        for i in 0..n { p *= x[i] / 10 + (1 - x[i]) * 9 / 10 }
        return p
    """,
    "both.ram": "input real x[2]\nreturn x[0] * x[1]\n",
    "ratio.ram": """
        input real a
        input real b
        if a > b { return (a * a - b * b) / (a - b) }
        return a + b
    """,
    "square.ram": "param real c = 1\ninput real X[1, 2]\nreturn c * X[0, 0] * X[0, 0] + X[0, 1]\n",
    "own.py": "def both(x):\n    return x[0] * x[1]\n\ndef square(x):\n    return x[0] ** 2\n"
    "def scaled(x, c=2):\n    return c * x[0]\n",
    "odds.ram": """
        param real w[2] = [2, 3]
        input real x[2]
        return (1 + w[0] * x[0]) * (1 + w[1] * x[1])
    """,
    "vote.ram": "input real x[3]\nreturn x[0] == 1 and (x[1] == 1 or x[2] == 1)",
    "abs.ram": "input real x[2]\nreturn abs(x[0] * x[1])",
    "rain.bif": """
        variable Rain { type discrete [2] { yes, no }; }
        variable Sky { type discrete [3] { blue, grey, black }; }
        probability (Rain) { table 0.25, 0.75; }
        probability (Sky | Rain) { (yes) 0, 0.5, 0.5; (no) 1, 0, 0; }
    """,
    "k.csv": "2,1\n1,2\n",
    "either.nnf": "o 1 0\nt 2 0\n1 2 1 0\n1 2 -1 2 0\n",
}


@pytest.fixture(autouse=True)
def programs(empty_folder):
    for name, text in PROGRAMS.items():
        save(name, text)
