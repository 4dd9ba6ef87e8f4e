"""Telling a version number such as 1.2.26 from a date with dots, by the words around it."""

import re

_REACH = 48
_SOFTWARE = "|".join(
    """python numpy pandas scipy torch pytorch tensorflow django flask fastapi pydantic pytest openai anthropic
    langchain boto3 certifi pytz tzdata regex dask xarray fsspec yt-dlp pip conda npm node nodejs node\\.js java kotlin
    php linux kernel ubuntu macos ios android chrome firefox nginx docker kubernetes postgres postgresql mysql redis
    sqlite openssl cuda sdk firmware""".split()
)
_VERSION_WORD = r"v|ver|versions?|versi[oó]n|vers[aã]o|versione|versie|versi|wersj[aię]|sürüm|верси[яию]|release"
_CHANGE_WORD = r"(?:upgrad|downgrad|bump|pin)(?:e|ed|ned|ing)?(?: \S+)?"
_ANNOUNCES_VERSION = (
    rf"(?i)(?:(?:(?<![^\W_])(?:{_VERSION_WORD})|版本|バージョン|버전)(?: is)?"
    rf"|\b(?:{_SOFTWARE}|{_CHANGE_WORD})(?: from| to)?)"
    r"""[-\s"'`*:=(.]{0,4}(?:[\d.]+(?:,| to| or| and| ->) )*$"""
    r"|(?:[\w\]] ?[=~<>!]= ?|(?<!=)[=~<>]=|\^|\w@)$"  # a requirement, as in numpy>=1.2.26
)
_VERSION_SUFFIX = r"(?i)[-.]?(?:(?:a|b|rc|post|dev)\d|(?:alpha|beta|rc|dev|snapshot)\b)|\.\d{1,3}(?![\d.:])"
# Words that lead up to a date. Any other word in Latin letters may be the name of a package.
_ANNOUNCES_DATE = (
    r"(?i)(?:(?:date|dated|datum|day|time|_at|_on)|\b(?:is|was|it's|on|of|at|by|for|from|to|and|or|since|until|till"
    r"|before|after|due|now|\w{3,}ed|expires|deadline|heute|ist|der|den|dem|am|vom|zum|bis|ab|seit|und|stand|frist"
    r"|le|du|au|el|es|del|al|hoy|fecha|em|de|dia|hoje|data|il|dal|oggi|op|van|tot|het|vandaag|dnia|jest|od|do|tarih"
    r"|bugün|tanggal|ngày))\W{0,4}$"
)
_COMPARES_DATES = r"(?i)(?:date|datum|day|time|_at|_on) ?[=<>!]= ?$"
_NAME = r"(?i)[a-z]\d* $"
_USUAL_DATE = r"0\d\..*|.*\.0\d\..*|\d\d\.1[0-2]\.\d\d|\d{4}\..*"


def is_version(text: str, start: int, end: int) -> bool:
    """Whether `text[start:end]`, three numbers that could be a date, is a version."""
    number, before = text[start:end], text[max(0, start - _REACH) : start].replace("+", " ")
    if not re.fullmatch(r"\d+\.\d\d?\.\d\d?", number) or re.search(_COMPARES_DATES, before):
        return False
    if re.search(_ANNOUNCES_VERSION, before) or re.compile(_VERSION_SUFFIX).match(text, end):
        return True
    # After an unknown word, only the usual forms are dates: 26.12.26, 02.01.26 and 2026.1.2, but not 1.2.26.
    return bool(re.search(_NAME, before)) and not (
        re.search(_ANNOUNCES_DATE, before) or re.fullmatch(_USUAL_DATE, number)
    )
