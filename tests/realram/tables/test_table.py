from fractions import Fraction

import pytest
from flint import fmpq
from hypothesis import given
from hypothesis import strategies as st

from circuits.support.errors import InputError
from realram.tables import Table

SQUARE = ("n", "n")
KERNEL = [[2, fmpq(1, 2)], [fmpq(1, 4), 1]]

SAVED = {
    "plain": "2,0.5\n0.25,1\n",
    "spaces after commas": "2, 0.5\n 0.25 , 1",
    "trailing commas": "2,0.5,\n0.25,1,\n",
    "fractions": "2\t1/2\n1/4\t1\n",
    "numpy": "# a b\n2.000e+00 5.000e-01\n2.500e-01 1.000e+00\n",
    "aligned": "  2     0.5\n  0.25  1\n",
    "header and empty rows": "a,b\n\n2,0.5\n,\n0.25,1\n\n",
    "pandas": ",0,1\n0,2.0,0.5\n1,0.25,1.0\n",
    "pandas, filtered": ",0,1\n7,2.0,0.5\n3,0.25,1.0\n",
    "pandas, named": ",a,b\na,2.0,0.5\nb,0.25,1.0\n",
    "pandas, named index": "id,0,1\n0,2.0,0.5\n1,0.25,1.0\n",
    "pandas, numeric names": ",10,20\n10,2.0,0.5\n20,0.25,1.0\n",
    "pandas, spaced": "      0    1\n0  2.00  0.5\n1  0.25  1.0\n",
    "R csv": '"","V1","V2"\n"1",2,0.5\n"2",0.25,1\n',
    "R csv2": '"";"V1";"V2"\n"1";2;0,5\n"2";0,25;1\n',
    "R table": '"V1" "V2"\n"1" 2 0.5\n"2" 0.25 1\n',
    "R, numeric names": '"1","2"\n2,0.5\n0.25,1\n',
    "R, printed": "     [,1] [,2]\n[1,] 2.00  0.5\n[2,] 0.25  1.0\n",
    "all quoted": '"2","0.5"\n"0.25","1"\n',
    "title": "Kernel\n2,0.5\n0.25,1\n",
    "titles and header": "Kernel of 2024,,\nsecond try,,\n,,\nitem,a,b\na,2,0.5\nb,0.25,1\n",
    "spaced title": "Kernel of 2024\n2 0.5\n0.25 1\n",
    "labels last": "a,b,kind\n2,0.5,oak\n0.25,1,ash\n",
    "margin": "Kernel,,\n,a,b\n,2,0.5\n,0.25,1\n",
    "decimal commas": "sep=;\n2;0,5\n0,25;1\n",
    "spaced decimal commas": "2 0,5\n0,25 1\n",
    "quoted decimal commas": '2,"0,5"\n"0,25",1\n',
}


@pytest.mark.parametrize("shape", [SQUARE, (2, 2), (None, None)])
@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_saved_matrix_reads_as_the_clean_one(text, shape):
    assert Table(text, "L.csv").fitted(shape) == KERNEL


@pytest.mark.parametrize(
    "text",
    [
        "0,1\n2.0,0.5\n0.25,1.0",
        "0,2.0,0.5\n1,0.25,1.0",
        "id,a,b\n1,2,0.5\n2,0.25,1",
        "V1 V2\n1 2 0.5\n2 0.25 1",
    ],
)
@pytest.mark.parametrize("shape", [SQUARE, (2, 2)])
def test_the_shape_shows_a_numbering_not_to_be_data(text, shape):
    assert Table(text, "L.csv").fitted(shape) == KERNEL


@pytest.mark.parametrize(
    ("text", "shape", "expected"),
    [
        ("0,1\n1,2\n2,0", ("m", 2), [[0, 1], [1, 2], [2, 0]]),
        ("0,1,2\n1,0,1\n2,1,0", SQUARE, [[0, 1, 2], [1, 0, 1], [2, 1, 0]]),
        ("1,2,3\n4,5,6", (None, None), [[1, 2, 3], [4, 5, 6]]),
        ("a,0,1\nb,1,0", SQUARE, [[0, 1], [1, 0]]),
        ("TRUE,FALSE\nFALSE,TRUE", SQUARE, [[1, 0], [0, 1]]),
        ("0,1,2", ("n",), [0, 1, 2]),
        ("0\n1\n2", ("n",), [0, 1, 2]),
        (",0\n0,5\n1,7", ("n",), [5, 7]),
        ("x\n0,5;\n3;", ("n",), [fmpq(1, 2), 3]),
        ("t\n1/3", (), fmpq(1, 3)),
        ("item,w\n#1,5\nb,2\nc,4", ("n",), [5, 2, 4]),
        ("#1,5\n#2,2", ("n",), [5, 2]),
        ("#1,5\n3,4\n5,6", SQUARE, [[3, 4], [5, 6]]),
        ("item,w\n# pear,5\nfig,2\nlime,4", ("n",), [2, 4]),
        ("a,1\nb,2\nc,3", ("n",), [1, 2, 3]),
        ("apple,2\npear,3", ("n",), [2, 3]),
        ("Table 1\napple 5\npear 2", (2,), [5, 2]),
        ("Table 1\n5\n2", (2,), [5, 2]),
        ("apple,5\npear,2\nGrand Total,7", (2,), [5, 2]),
        ("item,2023,2024\napple,5,1\npear,2,7", SQUARE, [[5, 1], [2, 7]]),
    ],
)
def test_data_stays_data(text, shape, expected):
    assert Table(text, "t.csv").fitted(shape) == expected


@pytest.mark.parametrize(
    ("text", "shape", "message"),
    [
        ("1,2\n3", SQUARE, "t.csv:2: the rows differ"),
        ("1\n2,3\n4,5", SQUARE, "t.csv:2: the rows differ"),
        ("a,1\nb,2,3\nc,4,5", SQUARE, "t.csv:2: the rows differ"),
        ("2,O.5\n1,1\n3,4", SQUARE, "t.csv:1: column 2: 'O.5'"),
        ("two,5\n1,1\n3,4", SQUARE, "t.csv:1: column 1: 'two'"),
        ("O.5\n1\n2", ("n",), "t.csv:1: column 1"),
        ("1..5\n1\n2", ("n",), "t.csv:1: column 1"),
        ("nan,nan\n1,2\n3,4", SQUARE, "t.csv:1: column 1: 'nan'"),
        ("a,NA\nb,2", ("n",), "t.csv:1: column 2: 'NA'"),
        ("#DIV/0!,1\n1,2\n3,4", SQUARE, "t.csv:1: column 1"),
        ("1,2\n3,-inf", SQUARE, "t.csv:2: column 2: '-inf'"),
        (",0.5\n0.5,1", SQUARE, "t.csv:1: column 1: the cell is empty"),
        (",0\n0,1", SQUARE, "t.csv:1: column 1: the cell is empty"),
        ('x\n1.0\n""\n2.0', ("n",), "t.csv:3: column 1: the cell is empty"),
        (",a,b\nr,,\ns,1,2", (None, 2), "t.csv:2: column 2: '' may belong to a header or data"),
        ("a,b,c\n1,2,\n3,4,", SQUARE, "t.csv:1: a column that this header names is empty"),
        ("1,2\n3,4\n5,6", SQUARE, "3 × 2 .*t.csv:1: '1,2' may be a header"),
        ("a,1\nb,2\nTotal,3", ("n",), "t.csv:3: the row 'Total' may be a total"),
        (",b,a\na,1,2\nb,3,4", SQUARE, "same labels in another order"),
        ("0\n1\n1", (2,), "may be a header"),
        ("0,1\n2.0,0.5\n0.25,1.0", ("m", "n"), "t.csv:1: .* may be a header or data"),
        ("0\n0.5\n0.25", ("n",), "t.csv:1: .* may be a header or data"),
        ("0,5.0\n1,6.0\n2,7.0", ("m", "n"), "column 1, which counts from 0, may be row labels"),
        ("0,5\n1,7", ("n",), "two cells, or have a decimal comma"),
        ("1,234\t2\n3\t4", SQUARE, "decimals or thousands"),
        ("2,1 1/2\n1 1/2,1", SQUARE, "t.csv:1: column 2: '1 1/2'"),
        ("1 000,5\n2 500,25", SQUARE, "'1 000' may be one number or two"),
        ("red apple 1\npear 2\nfig 5", ("n",), "t.csv:1: .* may belong to a header or data"),
        ("apple 1\npear 2\n3", ("n",), "t.csv:2: .* may belong to a header or data"),
        ("1 000\t2\n3\t4 500", ("m", "n"), "t.csv:1: column 1: '1 000'"),
        ("1\u202f000\n2\u202f500", SQUARE, "t.csv:1: column 1"),
        ("item 1,5\nitem 2,7", ("n",), "two cells, or have a decimal comma"),
        ("1.234;0,5\n3;4", SQUARE, "one decimal mark"),
        ("1,2\n3,4", (2, 2, 1), ".json or .npy"),
        ("1,2", (), "one number is needed"),
        ("1e999999999", (), "max_bits"),
        ("a,b\n", SQUARE, "holds no numbers"),
        ("", SQUARE, "holds no numbers"),
        ("weight, kg\n0,5\n1,25\n2,75", ("n",), "t.csv:2: '0,5' may be two cells"),
        ("3,05\n1,25", ("m", "n"), "decimal comma"),
        ("name,weight\napple,about 0.5\npear,2", ("n",), "t.csv:2: column 2: 'about 0.5'"),
        ("name,weight\napple,unknown\npear,2", ("n",), "t.csv:2: column 2: 'unknown'"),
        ("apple,0.5 (est.)\npear,2\nfig,3", ("n",), "t.csv:1: column 2: '0.5 .est"),
        ("about 2\n3\n4", ("n",), "t.csv:1: column 1: 'about 2'"),
        ("Table 1\napple 5\npear 2", ("n",), "t.csv:1: 'Table 1' may be a header"),
        ("item,2024\napple,5\npear,2", ("n",), "t.csv:1: 'item,2024' may be a header"),
        ("item,3,7\napple,0.5,1.5\npear,0.2,2.5", ("m", 2), "t.csv:1: .* may be a header"),
        ("item,w\napple,0.5\npear,0.25\nGesamt,0.75", ("n",), "t.csv:4: the row 'Gesamt'"),
        ("item,w\nx,0.33\ny,0.33\nz,0.33\n,1.00", ("n",), "t.csv:5: the row '' may be a total"),
        ("a,b,all\n1,2,3\n4,5,9", ("m", "n"), "t.csv:1: column 3: 'all' may be a total"),
        ("item,w\n#red,0.5\nb,0.25", ("n",), "t.csv:2: '#red,0.5' may be a labelled row"),
        ("b,a,\n2,1,a\n4,3,b", SQUARE, "another order"),
        ("B A\na 1 2\nb 3 4", SQUARE, "t.csv:1: column 2: .* another order"),
        (",20,10\n10,1,2\n20,3,4", SQUARE, "another order"),
        ('"","X20","X10"\n"10",1,2\n"20",3,4', SQUARE, "another order"),
    ],
)
def test_a_refusal_names_its_cause(text, shape, message):
    with pytest.raises(InputError, match=message):
        Table(text, "t.csv").fitted(shape)


@given(st.data(), st.integers(1, 4), st.sampled_from([",", ";", "\t", " "]), st.booleans())
def test_any_clean_square_matrix_is_read_as_it_is(data, size, separator, header):
    entry = st.integers(0, 3) | st.builds(Fraction, st.integers(-9, 9), st.integers(1, 9))
    row = st.lists(entry, min_size=size, max_size=size)
    matrix = data.draw(st.lists(row, min_size=size, max_size=size))
    lines = [[f"c{column}" for column in range(size)]] * header + matrix
    text = "\n".join(separator.join(map(str, line)) for line in lines)
    expected = [[fmpq(each.numerator, each.denominator) for each in line] for line in matrix]
    assert Table(text, "t.csv").fitted(SQUARE) == expected


@given(st.text('012a.,;"# \t\n/', max_size=20), st.sampled_from([(), ("n",), SQUARE, (None, 2)]))
def test_any_text_is_read_or_refused_by_name(text, shape):
    try:
        Table(text, "t.csv").fitted(shape)
    except InputError as error:
        assert str(error).startswith("t.csv")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2 x 2 kernel\n2,1\n1,2", [[2, 1], [1, 2]]),
        ("item 1\t2\t1\nitem 2\t1\t2", [[2, 1], [1, 2]]),
        ("\titem 1\titem 2\nitem 1\t2\t1\nitem 2\t1\t2", [[2, 1], [1, 2]]),
        ("x\t1 2\ny 3 4", [[1, 2], [3, 4]]),
        ("Table 1\nx\t0.5\ny\t2", [[fmpq(1, 2)], [2]]),
        ("item 1,3/4\nitem 2,1/2", [[fmpq(3, 4)], [fmpq(1, 2)]]),
        ("name,weight\nitem 1,5\nitem 2,7", [[5], [7]]),
    ],
)
def test_numbers_in_titles_and_labels_do_not_choose_the_separator(text, expected):
    assert Table(text, "t.csv").fitted(("m", "n")) == expected


def test_the_shape_is_stated_unless_it_was_declared():
    table = Table("1,2,3\n4,5,7", "t.csv")
    table.fitted((2, 3))
    assert table.remark is None
    table.fitted(("m", 3))
    assert table.remark == "t.csv was read as a table of 2 × 3 numbers"
