import pytest

from maelstrom.model.codes import Code, parse_code
from maelstrom.model.errors import MaelstromError
from maelstrom.model.units import parse_duration, parse_fraction, parse_rate, parse_size


@pytest.mark.parametrize(
    ("read", "value", "spellings"),
    [
        (
            parse_rate,
            10**8,
            ["100M", "100m", "100Mbit/s", "100 Mbps", "0.1G", "100Mb/s", "100MBIT/S", "1e8bit/s"],
        ),
        (parse_rate, 0, ["0", "0M"]),
        (parse_duration, 0.05, ["50ms", "50 MS", ".05s", "50000us", "50000\N{MICRO SIGN}s"]),
        (parse_size, 120_000, ["120kB", "120 KB", "120k", "120000B", "120kb"]),
        (parse_size, 2**20, ["1MiB"]),
        (parse_fraction, 0.001, ["0.1%", "0.1 %"]),
        (parse_code, Code(8, (1, 19)), ["xor:8:1,19", "XOR: 8 : 1, 19"]),
        (parse_code, None, ["off", "OFF"]),
    ],
)
def test_spellings_read_alike(read, value, spellings):
    assert [read(text) for text in spellings] == [value] * len(spellings)


@pytest.mark.parametrize(
    ("read", "text", "cause"),
    [
        (parse_rate, "100", "has no unit"),
        (parse_rate, "100MB/s", "may mean bytes"),
        (parse_rate, "40MB/S", r"bytes a second \(320Mbit/s\) or bits \(40Mbit/s\)"),
        (parse_rate, "100mB/s", r"\(800Mbit/s\) or bits \(100Mbit/s\)"),
        (parse_rate, "1.5 K BPS", r"\(12.0kbit/s\) or bits \(1.5kbit/s\)"),
        (parse_rate, "1e6 B / s", r"\(8000000bit/s\) or bits"),
        (parse_size, "256Mb", r"bits \(32MB\) or bytes \(256MB\)"),
        (parse_size, "4 Gib", r"bits \(0.5GiB\) or bytes \(4GiB\)"),
        pytest.param(parse_rate, "1" * 10**6 + "!1", r"^'1{40}'\.\.\. is not a rate", id="long"),
        pytest.param(parse_code, "xor" + " " * 10**6 + "8", "is not a code", id="spaces"),
        (parse_rate, "-1M", "is not a rate"),
        (parse_duration, "50", "has no unit"),
        (parse_duration, "1,5s", "is not a duration"),
        (parse_size, "", "is not a size"),
        (parse_fraction, "0.01", "has no unit"),
        (parse_fraction, "101%", "more than 100%"),
        (parse_code, "xor:8", "is not a code"),
        (parse_code, "xor:8:1 19", "is not a code"),
        (parse_code, "xor:1:1", "r must be 2 to 64"),
        (parse_code, "xor:8:1,2,3,4,5", "at most 4 layers"),
        (parse_code, "xor:8:0", "must be 1 to 4096"),
    ],
)
def test_bad_values_name_the_cause(read, text, cause):
    with pytest.raises(MaelstromError, match=cause):
        read(text)
