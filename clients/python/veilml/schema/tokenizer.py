"""Messages into terms, by a fixed family of rules that each take linear time."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from veilml.schema.document import Document
from veilml_core.errors import InputError

# "script" is a word in any script. On ASCII text it is the same as "word".
ALPHABETS = {
    "word": r"\w",
    "letters": "[A-Za-z]",
    "alphanumeric": "[A-Za-z0-9]",
    "nonspace": r"\S",
    "script": r"\w",
}
ACCENT_RULES = ("keep", "compose", "unicode", "ascii")
ANALYZERS = ("word", "char", "char_wb")
MAX_NGRAM = 10
MAX_MIN_LENGTH = 16

_UNSPACED_SCRIPTS = ("Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar")
_SEVERAL_SPACES = re.compile(r"\s\s+")


@cache
def _script_patterns() -> tuple[Any, Any]:
    """One finds each run without spaces and each other word. The other cuts such a run into characters."""
    import regex  # only text beyond ASCII pays for loading it

    scripts = "".join(rf"\p{{Script={script}}}" for script in _UNSPACED_SCRIPTS)
    unspaced = rf"[[{scripts}\u30fc]&&\p{{L}}]"
    first = rf"[[\p{{L}}\p{{N}}_]--{unspaced}]"
    word = rf"{first}[{first}\p{{M}}\u200c\u200d]*"
    character = rf"{unspaced}\p{{M}}*"
    return regex.compile(rf"((?:{character})+)|({word})", regex.V1), regex.compile(character, regex.V1)


@dataclass(frozen=True)
class Tokenizer:
    """A word is a longest run of the alphabet. The defaults are those of scikit-learn's CountVectorizer."""

    lowercase: bool = True
    accents: str = "keep"
    alphabet: str = "word"
    min_length: int = 2
    stop_words: tuple[str, ...] = ()
    ngrams: int = 1
    min_ngrams: int = 1
    analyzer: str = "word"

    def __post_init__(self) -> None:
        if not (1 <= self.min_length <= MAX_MIN_LENGTH and 1 <= self.min_ngrams <= self.ngrams <= MAX_NGRAM):
            raise InputError(
                f"A tokenizer's min_length is 1 to {MAX_MIN_LENGTH}, and its ngrams 1 to {MAX_NGRAM}."
            )

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile(f"{ALPHABETS[self.alphabet]}{{{self.min_length},}}")

    @cached_property
    def _stop_words(self) -> frozenset[str]:
        return frozenset(self.stop_words)

    def split(self, message: str) -> list[str]:
        message = self._prepared(message)
        sizes = range(self.min_ngrams, self.ngrams + 1)
        if self.analyzer == "char":
            return _character_runs(_SEVERAL_SPACES.sub(" ", message), sizes)
        if self.analyzer == "char_wb":
            padded = [f" {word} " for word in message.split()]
            return [run for word in padded for run in _character_runs(word, sizes) or [word]]
        words = self._words(message)
        if self.stop_words:
            words = [word for word in words if word not in self._stop_words]
        if self.ngrams == 1:
            return words
        return [" ".join(words[at : at + size]) for size in sizes for at in range(len(words) - size + 1)]

    def _prepared(self, message: str) -> str:
        if self.lowercase:
            message = message.lower()
        if self.accents == "keep" or message.isascii():
            return message
        if self.accents == "compose":
            return unicodedata.normalize("NFC", message)
        dropped = unicodedata.combining if self.accents == "unicode" else lambda c: not c.isascii()
        return "".join(c for c in unicodedata.normalize("NFKD", message) if not dropped(c))

    def _words(self, message: str) -> list[str]:
        if self.alphabet != "script" or message.isascii():
            return self._pattern.findall(message)
        runs, characters = _script_patterns()
        words = []
        for unspaced, word in runs.findall(message):
            if unspaced:  # without a dictionary, characters and their pairs stand in for words
                singles = characters.findall(unspaced)
                words += singles + list(map(str.__add__, singles, singles[1:]))
            elif len(word) >= self.min_length:
                words.append(word)
        return words

    def to_json(self) -> dict[str, Any]:
        return {
            "lowercase": self.lowercase,
            "accents": self.accents,
            "alphabet": self.alphabet,
            "min_length": self.min_length,
            "stop_words": self.stop_words,
            "ngrams": self.ngrams,
            "min_ngrams": self.min_ngrams,
            "analyzer": self.analyzer,
        }

    @classmethod
    def from_json(cls, document: Document) -> "Tokenizer":
        return cls(
            document.take("lowercase", bool, cls.lowercase),
            document.option("accents", ACCENT_RULES, cls.accents),
            document.option("alphabet", ALPHABETS, cls.alphabet),
            document.take("min_length", int, cls.min_length),
            document.texts("stop_words", []),
            document.take("ngrams", int, cls.ngrams),
            document.take("min_ngrams", int, cls.min_ngrams),
            document.option("analyzer", ANALYZERS, cls.analyzer),
        )


def _character_runs(text: str, sizes: range) -> list[str]:
    return [text[at : at + size] for size in sizes for at in range(len(text) - size + 1)]


# For models trained here. Some systems save an accent as a character of its own, and others do not.
TRAINING_TOKENIZER = Tokenizer(accents="compose", alphabet="script")
