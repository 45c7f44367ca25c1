import pytest

from circuits.support.errors import InputError
from realram.tables import read_observations

VARIABLES = ["x[0]", "x[1]", "x[2]"]


@pytest.mark.parametrize(
    "text",
    [
        "1,0,?\n,1,1\n",
        "1;0;\nNA;1;1\n",
        "x[0],x[1],x[2],\n1,0,,\n,1,1,\n",
        "x[0],x[1],x[2]\n1,0,,\n,1,1,\n",
        "1.0e+00 0.0e+00 nan\nnan 1.0e+00 1.0e+00",
        "Trial 1,,\n,,\na,b,c\n1,0,NA\nNA,1,1",
        "1 0 NA\n\n? 1 1",
        "10?\n*11\n",
        "Trial 1\na,b,c\n1,0,NA\n# left out\nNA,1,1",
        "Trial 1,,\n1,0,NA\nNA,1,1",
        ",0,1,2\n0,1.0,0,\n1,,1,1.0",
        '"","x.2.","x.1.","x.0."\n"1",NA,FALSE,TRUE\n"2",TRUE,TRUE,NA',
        "name,x[1],x[0],x[2]\nann,0,1,\nbo,1,,1",
    ],
)
def test_saved_data_reads_as_the_clean_rows(text):
    assert read_observations(text, VARIABLES) == [[1, 0, None], [None, 1, 1]]


def test_a_row_may_lack_every_value():
    assert read_observations(",,\n0,0,1", VARIABLES) == [[None] * 3, [0, 0, 1]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2,0\n0,0,0", ":1: column 2: '2' is not 0 or 1"),
        ("yes,1,0\n0,0,0", ":1: column 1: 'yes'"),
        ("1,1,0\n0,0", ":2: the rows differ"),
        ("1,1\n0,0", "needs 3 values"),
        ("x[0],x[1],y\n0,0,1", r"no column 'x\[2\]'"),
        ("a,b,c", "no rows"),
    ],
)
def test_bad_data_is_refused_at_its_place(text, message):
    with pytest.raises(InputError, match=message):
        read_observations(text, VARIABLES)


def test_a_header_of_a_network_gives_states():
    rows = read_observations("Patients\nB,A\nhigh,yes\n,no", ["A", "B:low", "B:high"], ["A", "B"])
    assert rows == [{"A": "yes", "B": "high"}, {"A": "no"}]
