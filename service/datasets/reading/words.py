"""What the words of a header hint at, in the languages that exports come in."""

import re
import unicodedata
from functools import lru_cache


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


PARTS = {
    "year": _set("year yr yyyy yy jahr année annee an año ano anno jaar år rok год yıl 年 年份 年度 년 연도"),
    "quarter": _set("quarter qtr quartal trimestre kwartaal kvartal 季度 四半期"),
    "month": _set("month mon mo mnth monat mois mes mês mese maand månad måned miesiąc месяц 月 月份 월"),
    "week": _set("week wk woche kw semaine semana settimana vecka uge неделя 周"),
    "day": _set("day dd dy da tag jour día dia giorno dag dzień день 日 일"),
    "day of year": _set("doy dayofyear yday jday julianday"),
    "hour": _set("hour hr hh he hourending hourofday stunde heure hora ora uur timme godzina час saat 时 時 小时 시"),
    "minute": _set("minute min mi mn minuto minuut minuta минута 分 分钟 분"),
    "second": _set("second sec ss sekunde seconde segundo 秒 초"),
    "period": _set("period settlementperiod tradingperiod interval periodo période periode"),
}
_DATES = _set("ds date datum fecha data dato päivä tarih tanggal дата 日期 日付 年月日 年月 날짜 일자 dt")
_TIMES = _set(
    "time datetime timestamp ts epoch unix unixtime utc gmt zeit uhrzeit zeitstempel zeitpunkt temps horodate"
    " horodatage tiempo tempo tijd tijdstip tid tidpunkt aika czas время 时间 時間 時刻 日時 时刻 일시 시간"
)
_STEPS = _set("ds t step timestep time timeidx timeindex timestamp tick period day week month hour")
_SERIES = _set("uniqueid id series seriesid seriesname entityid itemid ticker symbol meter meterid deviceid sensorid")
_OWNERS = _set(
    "id ids series name code key meter sensor device station store shop item sku product dept site location region"
    " country state city zone area entity customer client account ticker symbol host instance metric variable channel"
    " unit nbr plant zähler mpan ean"
)
_VALUES = _set("y value values target")
_ROW_NUMBERS = _set("id index idx no nr row rowid rownames record instant sno unnamed0 column1")
TOTAL = re.compile(
    r"(grand |sub-?)?totals?\b|(sum|summe|gesamt\w*|totaal|totale|average|mean|итого|всего)\b|合计|总计|合計|합계", re.I
)
_UNIT = re.compile(
    r"[\[(].*[\])]|[kMGm]?(W|Wh|VA|VAr|var|varh|V|A|Hz|Pa|J|g|m|l|L|s)([/ ]?(m[23²³]|[23²³]|s|h))?|hPa|mbar|bar|ppm|ppb"
    r"|(?i:units?|deg ?[CF]?|degrees|volts|percent|count|pcs|kwh|usd|eur|gbp|min|avg|smp|rn|text|number|string|float)"
    r"|[°º].?|[%$€£-]|[µμu]g/m.|(?i:[ymdhs]{2,4}([-./: T]+[ymdhs]{2,4})+)"
)


@lru_cache(4096)
def _words(name: str) -> tuple[str, ...]:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return tuple(re.findall(r"[^\W_]+", name.lower()))


def _key(name: str) -> str:
    """The name without its case, its punctuation and a remark in brackets."""
    return "".join(_words(re.sub(r"(?<=\w)\s*[(\[].*", "", name)))


def part(name: str) -> str | None:
    """The part of a time that a column is named for."""
    return next((role for role, names in PARTS.items() if _key(name) in names), None)


def time_rank(name: str) -> int:
    """3 for `ds`, 2 for a name that says no more than "time", 1 for one that mentions time, else 0."""
    key, own, known = _key(name), _words(name), _DATES | _TIMES
    if key == "ds":
        return 3
    if key in known or (own and known.issuperset(own)):
        return 2
    mentions = known.intersection(own) or re.search("date|time|datum|zeit|日期|时间|日時", key) or own[-1:] == ("at",)
    return int(bool(mentions or part(name) or any(word in PARTS[role] for role in ("year", "month") for word in own)))


def id_rank(name: str) -> int:
    """3 for `unique_id`, 2 for a name that means a series, 1 for one that may, -1 for one that means a value."""
    key = _key(name)
    if key in _VALUES:
        return -1
    return 3 if key == "uniqueid" else 2 if key in _SERIES else int(bool(_OWNERS.intersection(_words(name))))


def means_date(name: str) -> bool:
    return _key(name) in ("date", "datum", "fecha", "datetime", "日期", "日付")


def counts_steps(name: str) -> bool:
    return _key(name) in _STEPS


def numbers_rows(name: str) -> bool:
    return _key(name) in _ROW_NUMBERS or not _key(name)


def is_unit(cell: str) -> bool:
    return bool(_UNIT.fullmatch(cell))
