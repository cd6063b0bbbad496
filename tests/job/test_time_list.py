"""A list of times reads the same however it was saved, or says what is wrong."""

from fractions import Fraction

import pytest

from slowmo import UsageError
from slowmo.render.time_list import read_times


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "times.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_times(tmp_path / "times.txt", rising=True)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "0.5\n1.25\n90",
        "\ufefftime\r\n\r\n0.5\r\n1.25\r\n90\r\n\r\n",
        "\ufeff0,5\r1,250\r90\r",
        'My cuts\n\nColumn1\n"0,5";\n;\n"1,25";\n"90";\n',
        "# cuts\n 0.5 s\n1.25  # the door\n1:30\n",
        "00:00:00,500\n00:00:01,250\n00:01:30,000",
        "time (ms)\n500\n1250\n9e4",
        "Durée\n0.5\n1.25\n90".encode("cp1252"),
        "0.50, 1.25, 90.00 s",
        "[0.5, 1.25, 90.0]",
    ],
)
def test_the_same_times(read, text):
    assert read(text) == (Fraction(1, 2), Fraction(5, 4), 90)


def test_dates_and_times_before_zero(read):
    first, second = read("2026-01-31 23:59:30\n2026-02-01T00:01:00.5")
    assert second - first == 90.5
    assert read("-1:30\n-0,5\n0") == (-90, -0.5, 0)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("12\n1,250\n2,500", "'1,250' on line 2 .* ambiguous: write 1.250 or 1250"),
        ("frame,time\n0,0\n1,5", "several columns"),
        ("frame\n12\n40", "list frames"),
        ("O.5\n1", "'O.5' on line 1"),
        ("1\nsoon\n2", "'soon' on line 2"),
        ("time\nNaN\n1", "'NaN' on line 2"),
        ("time\n#REF!\n1", "'#REF!' on line 2"),
        ("1\n2.5,3.5", "on line 2"),
        ("1/2\n3", "on line 1"),
        ("1\n\n1", "line 3 .* not after"),
        ("1\n2".encode("utf-16"), "not UTF-8"),
    ],
)
def test_what_is_unclear_is_named(read, text, cause):
    with pytest.raises(UsageError, match=cause):
        read(text)
