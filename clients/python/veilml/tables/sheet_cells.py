"""A workbook's cell as a value, without losing the form in which the sheet shows it."""

import re
from decimal import Decimal
from typing import Any

from veilml.tables.cells import Formatted, plain

_DIGIT_MASK = re.compile(r"0[0 ./-]*0")  # ids and postcodes, such as 00000 or 000-00-0000
_DECIMALS = re.compile(r"0\.0+")
_AMOUNT = re.compile(r"(?P<before>[^0#?%]*)(?P<whole>[#,]*0)(?:\.(?P<decimals>0+))?(?P<after>[^0#?,]*)")
_CURRENCY = re.compile(r"\[\$([^\]-]*)[^\]]*\]")
_LAYOUT = re.compile(r'\[[^\]]*\]|[_*].|["\\]')  # colours, padding, and the quoting of literal text


def _masked(value: int, mask: str) -> str:
    digits = iter(str(value).zfill(mask.count("0")))
    return "".join(next(digits) if place == "0" else place for place in mask)


def _amount(value: float, parts: re.Match[str], is_percentage: bool) -> str:
    """As the sheet shows it, but with more decimals where rounding would lose some."""
    number = Decimal(f"{abs(value):.15g}").scaleb(2 if is_percentage else 0).normalize()
    places = max(len(parts["decimals"] or ""), -int(number.as_tuple().exponent))
    grouping = "," if "," in parts["whole"] else ""
    return f"{'-' if value < 0 else ''}{parts['before']}{number:{grouping}.{places}f}{parts['after']}".strip()


def cell_value(cell: Any) -> Any:
    value = cell.value
    if type(value) not in (int, float) or cell.number_format == "General":
        return plain(value)
    positive_form = cell.number_format.partition(";")[0]
    form = _LAYOUT.sub("", _CURRENCY.sub(r"\1", positive_form))
    is_mask = _DIGIT_MASK.fullmatch(form) and not _DECIMALS.fullmatch(form)
    if is_mask and type(value) is int and 0 <= value < 10 ** form.count("0"):
        return _masked(value, form)
    if (parts := _AMOUNT.fullmatch(form)) and abs(value) < 1e15:
        is_percentage = "%" in form and not re.search(r'"[^"]*%[^"]*"|\\%', positive_form)
        return Formatted(value, _amount(value, parts, is_percentage))
    return value
