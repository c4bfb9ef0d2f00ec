"""Money and percentages: the signs around a number, and what they do to it."""

import re
from typing import NamedTuple

PERCENT = "%"
_SIGNS = "$£¤¥\u20a0-\u20c0\u0e3f\uffe5"  # with the whole of Unicode's block of currency signs
_CODES = "USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|BRL|MXN|ZAR"
_BEFORE = rf"[A-Z]{{0,2}}[{_SIGNS}] ?|(?:{_CODES}) "
_AFTER = rf" ?[{_SIGNS}%円元]| (?:{_CODES}|kr|zł)"
_AMOUNT = re.compile(
    rf"(?P<outer>[-+(]?)(?P<before>{_BEFORE})?(?P<inner>[-+(]?)(?P<digits>[\d.,](?:[\d.,' ]*\d)?)"
    rf"(?P<closed>\)?)(?P<after>{_AFTER})?(?P<closed_last>\)?)"
)
_SIGN_OF = {"": "", "+": "", "-": "-", "()": "-"}  # accountants put a negative amount in brackets


class Amount(NamedTuple):
    number: str  # with its sign, and the marks that it was written with
    unit: str  # a currency, PERCENT, or empty
    unit_is_first: bool


def split_amount(text: str) -> Amount | None:
    """The parts of text such as "$1,200.50", "-5 €", "(12.50)" or "5%"."""
    parts = _AMOUNT.fullmatch(text)
    if not parts:
        return None
    outer, before, inner, digits, closed, after, closed_last = parts.groups("")
    sign = _SIGN_OF.get(outer + inner + closed + closed_last)
    if sign is None or (before and after):
        return None
    return Amount(sign + digits, (before or after).strip(), bool(before))
