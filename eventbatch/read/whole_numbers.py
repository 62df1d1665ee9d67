"""The ways in which programs write one whole number, such as `100000`, `100000.0` and `1e+05`."""

from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from eventbatch.read.arrow import may_contain

_EXACT_DIGITS = 15
"""A float holds every whole number of this many digits, so a writer that went through floats lost none of them."""

_WITH_POINT = rf"^(-?(?:0|[1-9]\d{{0,{_EXACT_DIGITS - 1}}}))\.0$"
"""pandas writes every integer of a column that has a null in this way."""

_WITH_EXPONENT = r"^-?[1-9]((\.\d+)?[eE]\+\d\d|\.\d+E\d\d?)$"
"""R and Excel write `1.2e+07`, and Java and Spark write `1.2E7`. None of them writes `12e6`, which may be an id."""

_EXCEL_ROUNDS_FROM = 10**11


def _has_lost_digits(text: str) -> bool:
    number = Decimal(text)
    if abs(number) >= 10**_EXACT_DIGITS:
        return True
    # Excel shows only six digits of a long number, and saves what it shows.
    shows_all_digits = len(number.as_tuple().digits) > number.adjusted()
    return "E+" in text and abs(number) >= _EXCEL_ROUNDS_FROM and not shows_all_digits


def _digits_of(text: str) -> str:
    number = Decimal(text)
    if _has_lost_digits(text) or number != int(number):
        return text
    return str(int(number))


def _has_exponent(text: pa.Array) -> pa.Array:
    return pc.match_substring_regex(text, _WITH_EXPONENT).fill_null(False)


def _has_point_or_plus(text: pa.Array) -> bool:
    return may_contain(text, b".") or may_contain(text, b"+")


def as_digits(text: pa.Array) -> pa.Array:
    """Respell whole numbers as plain digits. Leave all other text, and numbers that may have been rounded.

    >>> as_digits(pa.array(["7.0", "1e+05", "1.2E7", "7.5", "007", "4.11111E+15"])).to_pylist()
    ['7', '100000', '12000000', '7.5', '007', '4.11111E+15']
    """
    if not _has_point_or_plus(text):
        return text
    text = pc.replace_substring_regex(text, _WITH_POINT, r"\1")
    has_exponent = _has_exponent(text)
    if not has_exponent.true_count:
        return text
    digits = [_digits_of(value) for value in text.filter(has_exponent).to_pylist()]
    return pc.replace_with_mask(text, has_exponent, pa.array(digits, text.type))


def first_rounded(text: pa.Array) -> str | None:
    """Find a long number whose writer has dropped some of its digits, such as `4.11111E+15` or `1.23457e+17`."""
    if not _has_point_or_plus(text):
        return None
    for value in text.filter(_has_exponent(text)).to_pylist():
        if _has_lost_digits(value):
            return str(value)
    return None
