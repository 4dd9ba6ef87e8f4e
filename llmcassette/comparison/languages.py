"""Which language a text is in, and that language's words from `languages.toml`."""

import re
import tomllib
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache, cached_property, lru_cache
from importlib.resources import files
from typing import Any, Generic, NamedTuple, TypeVar

_Value = TypeVar("_Value")

# These scripts put no spaces between words, so each character is taken for one.
UNSPACED = r"\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
# Python's `\w` leaves out the vowel signs of India's scripts.
_INDIC = r"\u0900-\u0963\u0981-\u09e3"
LETTER = rf"(?:[^\W\d_{UNSPACED}]|[{_INDIC}])"
WORD = re.compile(rf"[{UNSPACED}]|(?:[^\W_{UNSPACED}]+|[{_INDIC}])++")
_ASCII_WORD = re.compile("[a-z0-9]+")  # the same in folded ASCII, and quicker
_DIGIT = re.compile(r"\d")
_WORD_START = rf"(?:(?<!{LETTER})|(?!{LETTER}))"
_WORD_END = rf"(?:(?!{LETTER})|(?<!{LETTER}))"

_SAME_LETTERS = {"’": "'", "ı": "i", "\u0307": "", "ё": "е", "أ": "ا", "إ": "ا", "آ": "ا", "٫": ".", "٬": ",", "−": "-"}
_ARABIC_VOWELS = dict.fromkeys(map(chr, range(0x64B, 0x653)), "")
_DIGITS = {chr(zero + digit): str(digit) for zero in (0x660, 0x6F0, 0x966, 0x9E6) for digit in range(10)}
_FOLDING = str.maketrans(_SAME_LETTERS | _ARABIC_VOWELS | _DIGITS | {"⁄": "/"})
_BEFORE_A_FRACTION = re.compile(r"(?<=\d)(?=[¼-¾⅐-⅞])")  # or 1½ would be folded to 11/2
_CODE_AND_LINKS = re.compile(r"```.*?```|`[^`\n]*`|\S*[/@]\S*", re.DOTALL | re.ASCII)
_SAMPLE = 1500  # characters that are enough to tell a language
_STEM = 5


def folded(text: str) -> str:
    """In lower case, and with one spelling for letters that have several."""
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFKC", _BEFORE_A_FRACTION.sub(" ", text)).lower().translate(_FOLDING)


def _any_of(entries: Iterable[str]) -> str:
    """A pattern for the entries of a list. The longest is tried first."""
    pattern = "|".join(sorted(map(folded, entries), key=len, reverse=True)) or "(?!)"
    letters = rf"[\w{_INDIC}]*" if re.search(f"[{_INDIC}]", pattern) else r"\w*"  # the second compiles far quicker
    return "(?:" + pattern.replace("_", " ").replace("*", letters).replace("~", "[^.!?。]{0,40}?") + ")"


def whole(pattern: str) -> str:
    """The pattern, where it matches whole words."""
    return f"{_WORD_START}(?:{pattern}){_WORD_END}"


class Table(Generic[_Value]):
    """Lists of words, each of which stands for a value."""

    def __init__(self, rows: Iterable[tuple[list[str], _Value]]) -> None:
        self._rows = list(rows)
        self.get = lru_cache(maxsize=10_000)(self._get)

    def pattern(self, is_wanted: Callable[[_Value], bool] = lambda _: True) -> str:
        return _any_of(entry for entries, value in self._rows if is_wanted(value) for entry in entries)

    def replaced_in(self, text: str) -> str:
        """With each entry's value in its place."""
        return self._by_row.sub(lambda found: folded(str(self._value_of(found))), text)

    @cached_property
    def _by_row(self) -> re.Pattern[str]:
        rows = "|".join(f"(?P<row{at}>{_any_of(entries)})" for at, (entries, _) in enumerate(self._rows))
        return re.compile(whole(rows or "(?!)"))

    def _get(self, word: str) -> _Value | None:
        return self._value_of(self._by_row.fullmatch(word))

    def _value_of(self, found: re.Match[str] | None) -> _Value | None:
        return self._rows[int(found.lastgroup.removeprefix("row"))][1] if found and found.lastgroup else None


class Term(NamedTuple):
    """What a word is about. Opposites have one `stem`, and signs of 1 and -1. Any other word has the sign 0."""

    stem: str
    sign: int
    is_common: bool
    is_figure: bool = False  # it has a digit in it


class Lexicon:
    """The words of one language, or of several together where a text could be in any of them."""

    def __init__(self, names: Iterable[str]) -> None:
        self._languages = [_languages()[name] for name in ("any", *names)]
        self.decimal_signs = "".join(language.get("decimal", "") for language in self._languages) or ",."
        self._stem_length = min(language.get("stem", _STEM) for language in self._languages)
        self._common = re.compile(f"{self.pattern('common')}|{self.pattern('negations')}")
        self.prefixes = set(map(folded, self.entries("prefixes")))
        self.suffixes = set(map(folded, self.entries("suffixes")))
        self.comparing_words = set(map(folded, self.entries("comparing")))
        self.list_words = set(map(folded, self.entries("listing")))
        self._affixes = re.compile(self.pattern("affixes"))
        self.respelled = self.table("respellings").replaced_in
        self.term = lru_cache(maxsize=50_000)(self._term)

    def entries(self, name: str) -> list[str]:
        return [entry for language in self._languages for entry in language.get(name, "").split()]

    def pattern(self, name: str) -> str:
        return _any_of(self.entries(name))

    def table(self, name: str) -> Table[str]:
        """From each spelling to the key that it is listed under."""
        rows = (row for language in self._languages for row in language.get(name, {}).items())
        return Table((entries.split(), key) for key, entries in rows)

    def counted(self, name: str) -> Table[int]:
        """From each spelling to its number."""
        rows = []
        for language in self._languages:
            number = -1
            for entry in language.get(name, "").split():
                given, spellings = entry.split(":", 1) if entry[0].isdigit() else (number + 1, entry)
                number = int(given)
                rows.append((spellings.split("/"), number))
        return Table(rows)

    @cached_property
    def refusal(self) -> re.Pattern[str]:
        return re.compile(whole(self.pattern("refusals")))

    @cached_property
    def opening(self) -> re.Pattern[str]:
        """A yes or no that stands by itself at the start, or after a lead-in such as "Short answer:"."""
        either = f"(?P<no>{self.pattern('no')})|{self.pattern('yes')}"
        lead_in = r"[^.!?,:\n]{1,30}(?:[,:،、]| is)\W{0,9}?"
        end = rf"[*_ ]*(?:[^\w\s'/-]|- |$)| {self.pattern('subjects')}\b"
        return re.compile(rf"\W{{0,9}}?(?:{lead_in})??(?:{either})(?:{end})")

    @cached_property
    def negation(self) -> re.Pattern[str]:
        ending = f"(?<={LETTER}{LETTER}){self.pattern('negating_endings')}{LETTER}*"
        return re.compile(f"{whole(self.pattern('negations'))}|{ending}")

    @cached_property
    def absence(self) -> re.Pattern[str]:
        """After a word such as "no": the second word, the noun if the first is an adjective, and the action."""
        action = rf"(?:\w+ ){{0,8}}?(?P<action>{self.pattern('participles')})\b"
        return re.compile(rf"\b{self.pattern('absence')} \w+ (?=(?P<noun>\w+))(?:{action})?")

    @cached_property
    def clause_end(self) -> re.Pattern[str]:
        return re.compile(
            rf"[;:()—–、،]|,(?!\d)|[.!?] | - |(?<!{LETTER}){self.pattern('joints')}(?:(?<= )|{_WORD_END})"
        )

    @cached_property
    def _opposites(self) -> Table[tuple[str, int]]:
        lines = [line for language in self._languages for line in language.get("opposites", "").splitlines()]
        return Table(
            (side.split(), (f"opposite {number}", sign))
            for number, line in enumerate(lines)
            for side, sign in zip(line.split(" / "), (1, -1), strict=True)
        )

    @cached_property
    def _synonyms(self) -> Table[str]:
        return Table((entry.split("/"), entry.partition("/")[0]) for entry in self.entries("synonyms"))

    @cached_property
    def _word(self) -> re.Pattern[str]:
        """Some opposites are several words, or several characters of a script without spaces."""
        phrases = [entry for entry in self.entries("opposites") if re.search(f"[_{UNSPACED}]", entry)]
        return re.compile(f"{whole(_any_of(phrases))}|{WORD.pattern}") if phrases else WORD

    def words(self, text: str) -> list[str]:
        return (_ASCII_WORD if self._word is WORD and text.isascii() else self._word).findall(text)

    def _term(self, word: str) -> Term:
        if _DIGIT.search(word):
            return Term(word, 0, is_common=False, is_figure=True)
        usual = self._synonyms.get(word) or word
        stem, sign = self._opposites.get(word) or (self._affixes.sub("", usual)[: self._stem_length], 0)
        return Term(stem, sign, bool(self._common.fullmatch(word)))


@cache
def _languages() -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("languages.toml").read_text(encoding="utf-8"))


@cache
def _lexicon(names: frozenset[str]) -> Lexicon:
    return Lexicon(sorted(names))


@cache
def _telltales(name: str) -> re.Pattern[str]:
    """Matches the words that speak for a language."""
    language = _languages()[name]
    words = [entry for field in ("common", "yes", "no", "negations") for entry in language[field].split()]
    endings = [f"*{ending}*" for ending in language.get("negating_endings", "").split()]
    letters = [f"*[{language['letters']}]*"] if "letters" in language else []
    return re.compile(_any_of(words + endings + letters))


@lru_cache(maxsize=50_000)
def _languages_with(word: str, names: tuple[str, ...]) -> list[str]:
    """Those of these languages that the word speaks for."""
    return [name for name in names if _telltales(name).fullmatch(word)]


class _Clues:
    """What speaks for each script and each language in a text."""

    def __init__(self, text: str) -> None:
        sample = _CODE_AND_LINKS.sub(" ", folded(text[:_SAMPLE]))
        self.words = [word for word in WORD.findall(sample) if not _DIGIT.search(word)]
        self.scripts = Counter(_script(word[0]) for word in self.words)
        if self.scripts["HIRAGANA"]:  # Japanese is written with Chinese characters too
            self.scripts["HIRAGANA"] += self.scripts.pop("CJK", 0)
        names = tuple(name for name, language in _languages().items() if language.get("script") in self.scripts)
        votes = Counter(name for word in self.words for name in _languages_with(word, names))
        self.languages = {name: votes[name] for name in names}

    @property
    def script(self) -> str:
        return max(self.scripts, key=self.scripts.__getitem__, default="")

    def likeliest(self, script: str) -> set[str]:
        scores = {name: score for name, score in self.languages.items() if _languages()[name]["script"] == script}
        return {name for name, score in scores.items() if score == max(scores.values())}


@cache
def _script(letter: str) -> str:
    return unicodedata.name(letter, "").partition(" ")[0].replace("KATAKANA", "HIRAGANA")


def lexicon_for(old: str, new: str) -> Lexicon:
    """For two versions of a text: the likeliest language in each of their scripts."""
    clues = _Clues(f"{old[: _SAMPLE // 2]} {new[: _SAMPLE // 2]}")
    names: set[str] = set()
    for script in clues.scripts:
        likeliest = clues.likeliest(script)
        # A few Latin letters in another script's text are a name or a unit, and speak for no language.
        is_aside = script != clues.script and len(likeliest) > 1
        names |= set() if is_aside else likeliest
    return _lexicon(frozenset(names))


def is_another_language(old: str, new: str) -> bool:
    """A name, a quotation or a line of code is not enough."""
    was, now = _Clues(old), _Clues(new)
    if not was.words or not now.words:
        return False
    if was.script != now.script:
        return 3 * min(was.scripts[now.script] / len(was.words), now.scripts[was.script] / len(now.words)) < 1
    before, after = was.likeliest(was.script), now.likeliest(now.script)
    shared = set(was.words) & set(now.words)
    if not before or before & after or 2 * len(shared) > min(len(set(was.words)), len(set(now.words))):
        return False
    leads = [
        max(side.languages[name] for name in own) - max(side.languages[name] for name in other)
        for side, own, other in ((was, before, after), (now, after, before))
    ]
    return sum(leads) >= 3
