from pathlib import Path

import numpy as np
import pytest
from flint import fmpq

from circuits.support.errors import InputError
from realram.tables import parse_point, parse_value, read_params, read_points, split_names

pytestmark = pytest.mark.usefixtures("empty_folder")
TENTH = fmpq(1, 10)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("3", 3),
        ("-1 / 3", fmpq(-1, 3)),
        ("0.1, 2,3", [TENTH, 2, 3]),
        ("5,", [5]),
        ("[]", []),
        ('[[1,"1/10"],[3,4],]', [[1, TENTH], [3, 4]]),
        ("[[1. 0.1]\n [3. 4.]]", [[1, TENTH], [3, 4]]),
    ],
)
def test_literals(text, expected):
    assert parse_value(text, "x") == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "x: expected a value"),
        ("1,,2", "x: expected a value"),
        ("[1,2", "x: expected a value"),
        ("[" * 100_000, "x: expected a value"),
        ("[" * 100 + "1" + "]" * 100, "nested too deeply"),
        ("[[1,2],[3]]", r"x\[1\]: this is a row of 1, but the first is a row of 2"),
        ("[[1,2],[3,nan]]", r"x\[1, 1\]: 'nan'"),
        ("1/0", "divides by zero"),
        ("1e999999999", "max_bits"),
        ("@absent.csv", "cannot read absent.csv"),
        ("@absent.npy", "cannot read absent.npy"),
        ("@book.XLSX", "save it as CSV"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_values(text, message):
    with pytest.raises(InputError, match=message):
        parse_value(text, "x")


def test_params_are_exact_at_any_length():
    text = f'\ufeff{{"a": 0.1, "b": 1{"0" * 5000}, "c": [["1/3", true]], "d": 1e-400}}'
    Path("p.json").write_text(text, encoding="utf-8")
    assert read_params("p.json") == {
        "a": TENTH,
        "b": 10**5000,
        "c": [[fmpq(1, 3), 1]],
        "d": TENTH**400,
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"L": [[1, NaN]]}', r"p.json: L\[0, 1\]: 'NaN'"),
        ('{"L": [1, null]}', r"p.json: L\[1\]: 'null'"),
        ('{"L": {"0": 1}}', "not a JSON object"),
        ('{"n": 1, "n": 2}', "'n' is given twice"),
        ('{\n"n": }', "p.json:2:6"),
        ("[1]", "a JSON object of names"),
    ],
)
def test_bad_params(text, message):
    Path("p.json").write_text(text)
    with pytest.raises(InputError, match=message):
        read_params("p.json")


@pytest.mark.parametrize(
    ("dtype", "tenth"), [(">f8", TENTH), ("f4", fmpq(10000000149011612, 10**17))]
)
def test_a_binary_float_means_the_shortest_decimal_of_its_float64(dtype, tenth):
    np.save("a.npy", np.asfortranarray([[0.1, 2], [3, 4]], dtype))
    assert parse_value("@a.npy", "a") == [[tenth, 2], [3, 4]]


@pytest.mark.parametrize(
    ("array", "message"),
    [([1, np.inf], r"a.npy\[1\]: 'inf'"), ([1j], "no real numbers"), ([{}], "plain numbers")],
)
def test_bad_arrays(array, message):
    np.save("a.npy", np.array(array))
    with pytest.raises(InputError, match=message):
        parse_value("@a.npy", "a")


def test_a_header_cannot_claim_more_than_the_file_holds():
    with open("a.npy", "wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(InputError, match=r"a\.npy"):
        parse_value("@a.npy", "a")


@pytest.mark.parametrize(
    "text",
    [
        "5,6\n7,8",
        "first,second\n5,6\n7,8",
        '"X[0,1]","X[0,0]"\n6,5\n8,7',
        "X[0,1],X[0,0]\n6,5\n8,7",
        "# X[0,1] X[0,0]\n6 5\n8 7",
        '"","X.0.1.","X.0.0."\n"1",6,5\n"2",8,7',
        "id;X[0,1];p;X[0,0]\n9;6;0;5\n4;8;0;7",
    ],
)
def test_points_follow_their_header(text):
    Path("at.csv").write_text(text)
    assert read_points("@at.csv", ["X[0,0]", "X[0,1]"], "--at") == [[5, 6], [7, 8]]


@pytest.mark.parametrize(
    ("text", "variables", "message"),
    [
        ("b,z\n1,2", "ab", "no column 'a'"),
        ("3,1,2\n0,0,1", "123", "ambiguous"),
        ("4,5,6", "ab", "holds 3 numbers"),
    ],
)
def test_bad_points(text, variables, message):
    Path("at.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_points("@at.csv", list(variables), "--at")


def test_one_point():
    Path("column.txt").write_text("5\n6\n")
    assert parse_point("@column.txt", "ab", "--at") == parse_point("5,6", "ab", "--at") == [5, 6]
    assert parse_point("[[1,2],[3,4]]", "abcd", "--at") == [1, 2, 3, 4]
    with pytest.raises(InputError, match="one point, not 2"):
        parse_point("[[1,2],[3,4]]", "ab", "--at")
    with pytest.raises(InputError, match="needs 3 numbers"):
        parse_point("1,2", "abc", "--at")


def test_a_comma_inside_brackets_does_not_split():
    assert split_names("a, X[0,1],b") == ["a", "X[0,1]", "b"]
