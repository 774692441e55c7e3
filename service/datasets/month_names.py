"""Months by name, in the languages that exports come in."""

from collections import Counter

_LANGUAGES = """
january february march april may june july august september october november december
januar februar märz april mai juni juli august september oktober november dezember
jänner feber mrz april mai juni juli august september oktober november dezember
januari februari maart april mei juni juli augustus september oktober november december
januari februari mrt april maj juni juli augusti september oktober november desember
janvier février mars avril mai juin juillet août septembre octobre novembre décembre
janvier fevrier marts avril mai juin juillet aout septembre octobre novembre decembre
enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre
janeiro fevereiro março abril maio junho julho agosto setembro outubro novembro dezembro
gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre
styczeń luty marzec kwiecień maj czerwiec lipiec sierpień wrzesień październik listopad grudzień
ocak şubat mart nisan mayıs haziran temmuz ağustos eylül ekim kasım aralık
январь февраль март апрель май июнь июль август сентябрь октябрь ноябрь декабрь
января февраля марта апреля мая июня июля августа сентября октября ноября декабря
"""
_STARTS = {(name[:end], i % 12 + 1) for i, name in enumerate(_LANGUAGES.split()) for end in range(3, len(name) + 1)}
_MEANINGS = Counter(start for start, _ in _STARTS)
_NUMBERS = {start: number for start, number in _STARTS if _MEANINGS[start] == 1}


def month_number(word: str) -> int:
    """Read a month's name, whole or cut to three letters or more. Raise ValueError for another word."""
    if (number := _NUMBERS.get(word.lower().strip(". "))) is None:
        raise ValueError(word)
    return number
