"""Months by name, in the languages that exports come in."""

from functools import lru_cache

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
_NUMBERS = {name: i % 12 + 1 for i, name in enumerate(_LANGUAGES.split())}


@lru_cache(1024)
def month_number(word: str) -> int:
    """Read a month's name, whole or cut to three letters or more. Raise ValueError for another word."""
    word = word.lower().strip(". ")
    numbers = {number for name, number in _NUMBERS.items() if len(word) >= 3 and name.startswith(word)}
    if len(numbers) != 1:
        raise ValueError(word)
    return numbers.pop()
