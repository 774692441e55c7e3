"""Read one written number. Uploads and streamed readings both come through here."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Literal

Mark = Literal[".", ","]

# In a column of text these are missing too. In a column of ids, none is.
MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "nat", "\\n", "?", "-"})
_NO_NUMBER = re.compile(
    r"[-–—.…*?:_/ ]+|-nan|n\.[adv]\.?|n/[de]|nd|nil|missing|unknown|unavailable|undefined|no data|\(na\)"
    r"|#(?:nv|n/d|n/b|div/0!|value!|wert!|num!|ref!|null!)"
)
_CURRENCY = r"[A-Z]{0,2}[$€£¥₹₩₽₺₪฿]|(?:USD|EUR|GBP|CHF|JPY|CNY|INR|Rs\.?|kr\.?|Rp)"
_PARTS = re.compile(
    rf"(?P<sign>[+-]?) ?(?:(?P<currency>{_CURRENCY}) ?(?P<late>[+-]?))?"
    r"(?P<digits>\d(?:[\d.,' ]*[\d.,])?|[.,]\d+)(?P<exponent>[eE][+-]?\d+)?(?P<minus>-?)"
    r" ?(?P<unit>(?:[^\W\d_]|[%‰°$€£¥₹₩₽₺₪฿])(?:[^\W\d_]|[/°%$€.]|(?<=m)[23]){0,11})?"
)
_ACCOUNTING_ZERO = re.compile(rf"(?:{_CURRENCY}) *-|- +(?:{_CURRENCY})")
_GROUPED = {
    mark: re.compile(rf"(?:\d*|[1-9]\d{{0,2}}(?:[{other}' ]\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}})(?:[{mark}]\d*)?")
    for mark, other in (".,", ",.")
}
_SIGNS = str.maketrans("−–’٫٬", "--'.,")
PREFIXES = {"n": -9, "μ": -6, "m": -3, "k": 3, "K": 3, "M": 6, "G": 9, "B": 9, "T": 12}
# The unit of a column of numbers such as 1.2K and 3.4M.
SHORT = "×"


def is_missing_number(text: str) -> bool:
    text = text.strip().lower()
    return text in MISSING or bool(_NO_NUMBER.fullmatch(text))


def split_number(text: str) -> tuple[str, str, str, str] | None:
    """Return the sign, the digits with their marks, the exponent and the unit, or None for what is no number."""
    text = " ".join(unicodedata.normalize("NFKC", text).translate(_SIGNS).split())
    if text[:1] == "(" and text[-1:] == ")":
        text = "-" + text[1:-1]
    if "-" in text and _ACCOUNTING_ZERO.fullmatch(text):
        text = text.replace("-", "0")
    parts = _PARTS.fullmatch(text) if len(text) < 400 else None
    if parts is None or len(sign := parts["sign"] + (parts["late"] or "") + parts["minus"]) > 1:
        return None
    return sign, parts["digits"], parts["exponent"] or "", (parts["unit"] or "") + (parts["currency"] or "")


def fits_mark(digits: str, decimal: str) -> bool:
    """Whether the digits are a number with this decimal mark, and any others between groups of three."""
    return bool(_GROUPED[decimal].fullmatch(digits))


@dataclass(frozen=True)
class NumberSpelling:
    """What a column of numbers settled that one number alone cannot."""

    decimal: Mark = "."
    unit: str = ""

    def read(self, text: str) -> float:
        """Raise ValueError for what is no number, or has another unit."""
        parts = split_number(text)
        if parts is None:
            raise ValueError(text)
        sign, digits, exponent, unit = parts
        if not fits_mark(digits, self.decimal):
            raise ValueError(text)
        plain = re.sub(rf"[^\d{self.decimal}]", "", digits).replace(",", ".")
        return float(f"{sign}{plain}e{int(exponent[1:] or 0) + self._power(unit)}")

    def _power(self, unit: str) -> int:
        if unit in ("", self.unit):
            return 0
        # A bare `k` or `M` is a multiple only in a column that is known to be written so.
        if unit[0] in PREFIXES and unit[1:] == self.unit.replace(SHORT, "") and self.unit:
            return PREFIXES[unit[0]]
        raise ValueError(unit)
