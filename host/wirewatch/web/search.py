"""Finds sites by what staff type: a name, a mast, a kilometre in any spelling, or a state."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVar

from wirewatch.sites import Site

# How well a term fits, best first. LOOSE fits are shown only when there is no other.
EXACT, SAME_WORDS, PART, LOOSE, NO_FIT = 0, 1, 2, 1000, 10**6
MAX_CHARACTERS = 200
_NEARBY_KM = 1.0
_NUMBER = r"-?\d{1,6}"
_TERM = re.compile(
    rf"(?:(?:km|[a-z]?k)\s*)?(?P<posts>{_NUMBER})\s*\+\s*(?P<metres>\d{{1,4}}(?:\.\d+)?)(?!\S)"
    rf"|km\.?\s*(?P<km>{_NUMBER}(?:[.,]\d+)?)(?!\S)"
    rf"|(?P<km_before>{_NUMBER}(?:[.,]\d+)?)\s*km(?!\S)(?!\s+-?\d)"
    r"|(?P<label>mast|tension length|line(?=\s+\d+(?!\S)))\s+(?P<labelled>\S+)"
    r"|(?P<word>\S+)"
)
_LABELS = {"km", "mast", "line", "wire"}

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class _Term:
    text: str = ""
    field: str | None = None  # the only field of a site that may hold the text
    km: float | None = None
    step_km: float = 1.0  # the last digit that was typed


class SiteSearch:
    """Every term must fit. Numbers fit as wholes, so "3" finds neither 13 nor 30."""

    def __init__(self, text: str) -> None:
        self._whole = _folded(text[:MAX_CHARACTERS]).strip()
        matches = _TERM.finditer(re.sub(r"[,;·](\s|$)", " ", self._whole))
        terms = [_term(match) for match in matches]
        self._terms = [term for term in terms if term.text not in _LABELS] or terms

    def __bool__(self) -> bool:
        return bool(self._terms)

    def best_first(
        self, items: Iterable[_Item], describe: Callable[[_Item], tuple[Site | None, Iterable[str]]]
    ) -> list[_Item]:
        """The items that fit, with equals in their old order. `describe` gives a site and further texts."""
        if not self:
            return list(items)
        ranked = [(rank, item) for item in items if (rank := self._rank(*describe(item))) < NO_FIT]
        ranked.sort(key=lambda pair: pair[0])
        return [item for rank, item in ranked if rank < LOOSE or ranked[0][0] >= LOOSE]

    def _rank(self, site: Site | None, further: Iterable[str]) -> float:
        fields: dict[str, str | None] = {}
        if site:
            if self._whole == _folded(site.device):
                return EXACT - 2
            fields = {"mast": site.mast, "line": site.line, "tension length": site.tension_length}
            further = (site.device, site.board or "", site.wire or "", *site.other.values(), *further)
        texts = [text for text in (*fields.values(), *further) if text]
        if any(self._whole == _folded(text) for text in texts):
            return EXACT - 1
        rank = 0.0
        for term in self._terms:
            rank += min(_km_rank(term, site.km if site else None), _texts_rank(term, texts, fields))
            if rank >= NO_FIT:
                break
        return rank


def _term(match: re.Match[str]) -> _Term:
    if match["posts"]:
        sign = -1 if match["posts"].startswith("-") else 1
        return _Term(km=int(match["posts"]) + sign * float(match["metres"]) / 1000, step_km=0.001)
    if match["label"]:
        return _Term(match["labelled"], match["label"])
    word = match["word"] or ""
    number = re.fullmatch(rf"k?({_NUMBER})(?:[.,](\d+))?", match["km"] or match["km_before"] or word)
    if number is None:
        return _Term(word)
    decimals = number[2] or ""
    return _Term(word, km=float(f"{number[1]}.{decimals}"), step_km=10.0 ** -len(decimals))


def _km_rank(term: _Term, km: float | None) -> float:
    """People both round a kilometre and cut it short. The nearest comes first."""
    if term.km is None or km is None:
        return NO_FIT
    beyond_km = round(km - term.km, 6)
    is_bare_whole = bool(term.text) and term.step_km == 1  # more likely a mast or a part of a name
    if -term.step_km / 2 * (not is_bare_whole) <= beyond_km < term.step_km:
        return abs(beyond_km) + PART * is_bare_whole
    return LOOSE + abs(beyond_km) if abs(beyond_km) <= _NEARBY_KM and not is_bare_whole else NO_FIT


def _texts_rank(term: _Term, texts: list[str], fields: Mapping[str, str | None]) -> float:
    if not term.text:
        return NO_FIT
    if term.field:
        if not fields:
            return _texts_rank(_Term(term.text), texts, fields)
        rank = _text_rank(term.text, fields[term.field] or "")
        return NO_FIT if rank >= LOOSE and term.text.isdecimal() else rank
    if term.km is not None and term.step_km < 1:  # km 12.3 is not mast 12/3
        return min(_text_rank(term.text, text) if term.text in _folded(text) else NO_FIT for text in texts)
    return min(_text_rank(term.text, text) for text in texts)


@lru_cache(maxsize=50_000)
def _text_rank(wanted: str, text: str) -> int:
    if wanted == _folded(text):
        return EXACT
    wanted_words, words = _words(wanted), _words(text)
    if wanted_words.strip():
        if wanted_words == words:
            return SAME_WORDS
        # A word may be half typed, but a number may not.
        if (wanted_words if wanted_words[-2].isdecimal() else wanted_words[:-1]) in words:
            return PART
    return LOOSE + 1 if wanted in _folded(text) else NO_FIT


@lru_cache(maxsize=50_000)
def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


@lru_cache(maxsize=50_000)
def _words(text: str) -> str:
    """The runs of letters and of digits, with a space on each side and no leading zeros."""
    runs = re.findall(r"\d+|[^\W\d_]+", _folded(text))
    return f" {' '.join(run.lstrip('0') or '0' for run in runs)} "
