"""Inferring a column's type: the most likely of the `TypeCandidates` that all its values fit."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from datetime import date, time
from decimal import Decimal
from numbers import Number
from typing import Any

import numpy as np

from hybridsearcher.errors import shown
from hybridsearcher.files import values
from hybridsearcher.files.dates import count_unit, is_day
from hybridsearcher.files.names import hints_of
from hybridsearcher.files.numbers import NotFiniteError, has_too_many_digits, split_currency
from hybridsearcher.files.rows import RowError
from hybridsearcher.files.type_candidates import Kind, Spelling, TypeCandidates
from hybridsearcher.files.words import WORDS_IN_PROSE, word_count

_GUESSES: tuple[Kind, ...] = ("bool", "int", "float", "date", "vector", "sparse", "object", "list")
_NESTED = ("vector", "sparse", "object", "list")
_NO_VALUE = re.compile(r"n/?a|nan|null|none|nil|-+|\\N|#(n/a|div/0!|value!|ref!|name\?|num!|null!)", re.IGNORECASE)
_CODE = re.compile(r"\+\d{7}|-?0\d")  # Phone numbers and ids such as 007 would not survive being numbers.
_NOT_WHOLE = re.compile(r"[eE]|[.,](\d{1,2}|\d{4,})$")
_FRACTION = re.compile(r"-?\d*\.\d+([eE][-+]?\d+)?")
_LIKE_A_VERSION = re.compile(r"\d{1,4}\.[1-9]\d{0,2}")
_MOST_VERSIONS = 10_000  # A column with more different values holds measurements.
_SURELY_A_VECTOR = 16  # This many fractions in a list.
_LONGEST_EXACT = 1024
_MOST_CATEGORIES = 64
_URL = re.compile(r"([a-z][a-z\d+.-]*://|www\.|data:|mailto:|/)\S*|\S+@\S+\.\w+", re.IGNORECASE)
_IDENTIFIER = re.compile(r"[^\W_]+([_.:/][^\W_]+)+|[a-z]+([A-Z][a-z]+)+", re.ASCII)
_DATE_WORD = (
    r"(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?|jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?"
    r"|aug(ust)?|sep(t|tember)?|oct(ober)?|(nov|dec)(ember)?|st|nd|rd|th|at|of|[ap]m|utc|gmt|[cemp]e?[sd]?t|[tz]"
)
# A number, or a date in any spelling.
_FIGURES = re.compile(rf"(?=\D*\d)(?:[\d\W]|(?:{_DATE_WORD})(?![a-z]))+", re.IGNORECASE)


class Column:
    """Call `observe` with every value, then `settle` to choose the kind, then `read` to convert each value.

    With a `kind` given, nothing is guessed, and a value that does not fit is an error. Dates and times are
    read alike, as the kind "date"; `field_kind` tells them apart.
    """

    def __init__(self, path: str, spelling: Spelling, kind: Kind | None = None) -> None:
        self.path = path
        self._only_days = kind != "datetime" and "dates" not in spelling.lacks
        self._needs_days = kind == "date" and spelling.for_index
        kind = "date" if kind == "datetime" else kind
        self.kind: Kind | None = kind
        self.guessed = kind is None
        self.filled = 0
        self.lengths: Counter[int] = Counter()  # Of the values that read as vectors.
        self.extremes: dict[str, tuple[float, int, Any]] = {}  # The shortest and longest vector: length², place, value.
        self._spelling = spelling
        self._candidates = TypeCandidates(spelling, _GUESSES if kind is None else (kind,))
        self._named = hints_of(path)
        self._versions: dict[str, str] = {}  # How each was first spelt.
        self._placeholder: tuple[int, str] | None = None
        self._words = self._longest = self._figures = self._codes = self._sampled = self._items = (
            self._words_in_items
        ) = 0
        self._floats_hold_all = True
        self._categories: set[str] = set()  # The different strings, while they are few.
        self._units: dict[Kind, str] = {}  # The currency of the numbers, or what the dates count.
        self._only_strings = self._only_number_lists = True  # Lists of strings count as strings.
        self._has_strings = self._has_lists = self._has_fractions = self._has_quoted_vectors = False

    @property
    def field_kind(self) -> Kind:
        return "datetime" if self.kind == "date" and not self._only_days else self.kind or "exact"

    @property
    def mean_words(self) -> float:
        return self._words / max(self.filled, 1)

    @property
    def is_long(self) -> bool:
        """Whether a value is too long to be an exact string on every engine."""
        return self._longest > _LONGEST_EXACT

    @property
    def holds_words(self) -> bool:
        """False where most values are URLs, dates, numbers or names such as page_view."""
        if (
            self.path.lower().startswith("event")
            and "prose" not in self._named
            and len(self._categories) < min(self._sampled, _MOST_CATEGORIES)
        ):
            return False  # The kinds of event in a log repeat; the names of concerts do not.
        return 2 * self._codes <= self._sampled and not (
            self._codes and self._named & {"amount", "date"} and not self.is_long
        )

    @property
    def _is_spoilt_figures(self) -> bool:
        """Whether these would be numbers or dates but for some of the values."""
        return 2 * self._figures > self._sampled or (self._figures > 0 and bool(self._named & {"amount", "date"}))

    @property
    def is_uniform(self) -> bool:
        """Whether the settled kind is that of every value, so that none has to be turned into a string or a list."""
        if self.kind in ("text", "exact", "list"):
            return self._only_strings and not (self._has_lists and self._has_strings)
        return True

    def observe(self, place: int, value: Any) -> Any:
        """Take one value into account. Returns it as a mapping while the column may be an object, else `None`."""
        if self._is_blank(value):
            if isinstance(value, str) and value:
                self._placeholder = self._placeholder or (place, value)
            return None
        if self.kind is None:
            value = self._measure(place, value)
        self.filled += 1
        parsed = {kind: self._try(kind, place, value) for kind in list(self._candidates.fits)}
        self._candidates.try_options(value)
        if self.kind is None and (self.filled < 1000 or self.filled % 17 == 0):  # A sample tells the majority.
            self._sampled += 1
            self._measure_wording(value, "float" in self._candidates.fits or "date" in self._candidates.fits)
        if self._only_days and (moment := parsed.get("date")):
            if self._needs_days and moment.time() != time():
                raise self._misfit(place, value, "a time, and the field holds only days")
            self._only_days = self._needs_days or is_day(value, moment)
        if parsed.get("vector") is not None:
            self._measure_vector(place, parsed["vector"])
        return parsed.get("object")

    def _measure_vector(self, place: int, vector: Any) -> None:
        self.lengths[len(vector)] += 1
        squared = float(np.vdot(vector, vector))
        if not self.extremes or squared < self.extremes["shortest"][0]:
            self.extremes["shortest"] = (squared, place, vector)
        if "longest" not in self.extremes or squared > self.extremes["longest"][0]:
            self.extremes["longest"] = (squared, place, vector)

    def _is_blank(self, value: Any) -> bool:
        if not isinstance(value, str) or self.kind in ("text", "exact"):
            return values.is_missing(value)
        return not value or (self._spelling.all_text and len(value) < 8 and bool(_NO_VALUE.fullmatch(value)))

    def _measure(self, place: int, value: Any) -> Any:
        try:
            text = values.read_string(value) if not self.is_long or isinstance(value, float) else ""
        except ValueError as error:
            raise self._misfit(place, value, error) from None
        self._longest = max(self._longest, len(text))
        if self._spelling.all_text and not self._candidates.fits.keys().isdisjoint(_NESTED):
            value = values.structured(value)
        if self._only_strings and not isinstance(value, str):
            self._only_strings = isinstance(value, list) and all(isinstance(item, str) for item in value)
        self._only_number_lists = self._only_number_lists and _is_number_list(value)
        if isinstance(value, str):
            self._has_strings = True
            self._words += word_count(text)
        elif isinstance(value, dict):
            self._has_fractions = self._has_fractions or "indices" in value or _any_fraction(value.values())
        elif isinstance(value, list) or hasattr(value, "dtype"):
            self._measure_list(value)
        return value

    def _measure_wording(self, value: Any, is_figure: bool) -> None:
        if not is_figure and isinstance(value, str):
            is_figure = len(value) < 60 and bool(_FIGURES.fullmatch(split_currency(value)[0]))
            if not is_figure:
                self._figures += value[:1].isdigit()
                self._codes += " " not in value and bool(_URL.fullmatch(value) or _IDENTIFIER.fullmatch(value))
                if len(self._categories) <= _MOST_CATEGORIES:
                    self._categories.add(value[:_LONGEST_EXACT])
        if is_figure or (isinstance(value, Number | date) and not isinstance(value, bool)):
            self._figures += 1
            self._codes += 1

    def _measure_list(self, items: Any) -> None:
        self._has_lists = True
        self._has_fractions = self._has_fractions or _any_fraction(items)
        if self._only_strings and isinstance(items, list):
            self._items += len(items)
            self._words_in_items += sum(map(word_count, items))
        elif self._only_number_lists:
            self._floats_hold_all = self._floats_hold_all and all(abs(item) <= 2**53 for item in items)
        evident = "vector" in self._named or (self._has_fractions and len(items) >= _SURELY_A_VECTOR)
        if not (evident and len(items)):
            return
        if isinstance(items[0], str):
            self._has_quoted_vectors = self._has_quoted_vectors or bool(_FRACTION.fullmatch(items[0]))
        elif not isinstance(items[0], dict | list) and "vector" in self._candidates.fits:
            # From here on a bad vector is an error with its line, not a reason to call the column text.
            self.kind, self._candidates = "vector", TypeCandidates(self._spelling, ["vector"])

    def _try(self, kind: Kind, place: int, value: Any) -> Any:
        try:
            result = self._candidates.read(kind, place, value)
            self._check_unit(kind, value)
        except ValueError as cause:
            if self.kind or (kind == "vector" and isinstance(cause, NotFiniteError)):
                raise self._misfit(place, value, cause) from None
            self._candidates.rule_out(kind, place, value, cause)
            return None
        if self.kind or self._is_natural(kind, value):
            return result
        self._candidates.rule_out(kind, place, value)
        return None

    def _check_unit(self, kind: Kind, value: Any) -> None:
        """Dollars beside euros, or seconds beside milliseconds, cannot be compared as the numbers that they show."""
        if kind == "date":
            unit = count_unit(value) if self.guessed or value not in (0, "0") else ""
        else:
            unit = split_currency(value)[1] if kind in ("int", "float") and isinstance(value, str) else ""
        if unit and self._units.setdefault(kind, unit) != unit:
            raise ValueError(f"in {unit}, while an earlier row is in {self._units[kind]}")

    def _is_natural(self, kind: Kind, value: Any) -> bool:
        """Whether a value that can be read as `kind` should be, when nobody has said so."""
        if kind == "list":
            return True
        if kind == "date" and self._units.get(kind):
            return False
        if kind in self._units and isinstance(value, str):
            value, _ = split_currency(value)
        if kind == "float" and isinstance(value, str | Decimal) and has_too_many_digits(str(value)):
            return False
        if not isinstance(value, str):
            return type(value) is bool if kind == "bool" else kind != "int" or str(value).lstrip("-").isdigit()
        if kind in ("int", "float", "date") and self._is_version(kind, value):
            return False
        if kind == "date" or not self._spelling.all_text:
            return kind == "date"
        if kind == "bool":
            return value.lower() in ("true", "false")
        return not _CODE.match(value) and (kind != "int" or not _NOT_WHOLE.search(value))

    def _is_version(self, kind: Kind, text: str) -> bool:
        """As numbers, versions 1.1 and 1.10 would be the same."""
        if "version" in self._named:
            return "." in text
        if kind != "float" or "amount" in self._named or len(self._versions) > _MOST_VERSIONS:
            return False
        return bool(_LIKE_A_VERSION.fullmatch(text)) and self._versions.setdefault(text.rstrip("0"), text) != text

    def _misfit(self, place: int, value: Any, cause: object) -> RowError:
        value = value.tolist() if hasattr(value, "dtype") else value
        advice = f". {vector_advice(self.path)}" if self.kind == "vector" or "vector" in str(cause) else ""
        return RowError(place, f"{self.path} is {shown(value)}, which is {cause}{advice}")

    @property
    def vector_size(self) -> int:
        return self.lengths.most_common(1)[0][0] if self.lengths else 0

    def settle(self) -> Kind:
        self.kind = kind = self.kind or next(self._plausible_kinds())
        if doubt := self._candidates.doubt("float" if kind == "int" and self.guessed else kind):
            fix = "--dates day-first or --dates month-first" if kind == "date" else "--decimal point or --decimal comma"
            raise self._misfit(*doubt, f"ambiguous, and no other row settles it. Say which with {fix}")
        self._read = self._candidates.reader(kind)
        if kind == "text" and self._items and not self._has_strings:  # In a table, each cell spells a list.
            self._read = values.read_list
        return kind

    def _plausible_kinds(self) -> Iterator[Kind]:
        if self._only_number_lists and not self._only_strings:  # Lists that are all empty count as both.
            if "number_lists" in self._spelling.lacks or (self._has_fractions and not self._floats_hold_all):
                yield "opaque"
            yield "list[float]" if self._has_fractions else "list[int]"
        prose_name = "prose" in self._named
        is_prose = prose_name or ("label" not in self._named and self._words_in_items >= WORDS_IN_PROSE * self._items)
        can_be_text = "." not in self.path and "text_lists" not in self._spelling.lacks
        if self._items and self._only_strings and is_prose and can_be_text:
            yield "text"
        evidence = {
            "vector": False,  # An evident one has its kind already.
            "sparse": self._has_fractions or "vector" in self._named,
            # In a table, brackets in some cells and none in others are more likely text than lists.
            "list": self._has_lists and not (self._spelling.all_text and self._has_strings),
        }
        for kind in self._candidates.fits if self.filled else ():
            if evidence.get(kind, True) and not (prose_name and kind in ("bool", "int", "float", "date")):
                yield kind
        wordy = self.mean_words >= WORDS_IN_PROSE and "label" not in self._named
        wordy = wordy or (self.mean_words > 1 and "thing" in self._named)
        if not (self.holds_words or prose_name):
            yield "opaque" if self.is_long else "exact"
        # Strings inside an object are metadata to filter by, unless they are too long for that.
        yield "text" if self.is_long or ((prose_name or wordy) and "." not in self.path) else "exact"

    def read(self, value: Any) -> Any:
        if self._is_blank(value):
            return None
        return self._read(value).date() if self.field_kind == "date" else self._read(value)

    def notes(self, place: Callable[[int], str]) -> Iterator[str]:
        """Notes for the user, wherever this column is read in a way that may surprise them."""
        if self._placeholder and self.kind not in ("text", "exact"):
            yield f"{self.path}: {shown(self._placeholder[1])} ({place(self._placeholder[0])}) is read as no value."
        if self.guessed and self.kind == "exact" and self._is_spoilt_figures:
            number, value = max(self._candidates.misfits.get(kind, (0, "")) for kind in ("float", "date"))
            remedy = self._candidates.remedy(self.path)
            yield f"{self.path} is kept as a string because of {value} ({place(number)}). {remedy}."
        if self.kind in ("int", "float") and self.kind in self._units:
            yield f"{self.path} is read as numbers, without the {self._units[self.kind]}."
        if self.kind == "list" and self._has_quoted_vectors:
            yield f"{self.path} is kept as a list of strings. If it is a vector, save its numbers without quotes."
        if self.guessed and self.kind == "opaque":
            yield f"{self.path} is stored as it is, and cannot be searched or filtered."
        if self.guessed and self.kind == "list[float]" and self.lengths[self.vector_size] == self.filled:
            yield f"{self.path} is kept as a list of numbers. If it is a vector, add --type {self.path}=vector."
        if self.guessed and self.kind in ("int", "float") and "date" in self._named:
            yield (
                f"{self.path} is kept as a number. If it counts from 1970, add --type {self.path}=date; "
                "if it counts a spreadsheet's days, save it as dates like 2024-01-31."
            )


def vector_advice(path: str) -> str:
    return f"If {path} is no vector, store it as it is with --type {path}=opaque, or leave it out with --skip {path}"


def _is_number_list(value: Any) -> bool:
    return hasattr(value, "dtype") or (isinstance(value, list) and all(type(item) in (int, float) for item in value))


def _any_fraction(items: Iterable[Any]) -> bool:
    return any(isinstance(item, float) or hasattr(item, "dtype") for item in items)
