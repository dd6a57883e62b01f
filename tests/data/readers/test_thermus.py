import numpy as np
import pytest

from hrgx.errors import InputError


def test_yields_ratios_and_predictions_are_read(open_content):
    text = (
        "211\tSTAR\t322\t25\r\n# note\r\n-211\tSTAR\t0.0\t0.0\r\n3130\t-321\tSTAR\t0.2\t0.05\r\n2212\tPHENIX\t18\t3\r\n"
    )
    data = open_content(text, "data.txt", feed_down={"p": "weak"})
    assert list(data[["fitted", "feed_down", "reference"]].reset_coords(drop=True).to_dataframe().itertuples()) == [
        ("pi+", True, "", "STAR"),
        ("pi-", False, "", "STAR"),
        ("((K*0 + K*0bar)/2) / K-", True, "", "STAR"),
        ("p", True, "weak", "PHENIX"),
    ]
    np.testing.assert_equal(data["value"].values, [322, np.nan, 0.2, 18])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("211\ta\t9\t1\n2\ta\t9\t1", "h-"),
        ("211\ta\t9\t1\n321\t9\t1", "expected"),
        ("211\ta\t9\t1\n321\t211\t9\t1", "label"),
        ("211\ta\t9\t1\n321\ta\t-9\t1", "above zero"),
    ],
)
def test_invalid_rows_raise_with_the_line_number(open_content, text, message):
    with pytest.raises(InputError, match=rf"data\.dat, line 2: .*{message}"):
        open_content(text, "data.dat")
