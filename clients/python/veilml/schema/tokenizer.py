"""Messages into words, by a fixed family of rules that each take linear time."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from veilml.schema.document import Document
from veilml_core.errors import InputError

ALPHABETS = {"word": r"\w", "letters": "[A-Za-z]", "alphanumeric": "[A-Za-z0-9]", "nonspace": r"\S"}
ACCENT_RULES = ("keep", "compose", "unicode", "ascii")
MAX_NGRAM = 5
MAX_MIN_LENGTH = 16


@dataclass(frozen=True)
class Tokenizer:
    """A word is a longest run of the alphabet. The defaults are those of scikit-learn's CountVectorizer."""

    lowercase: bool = True
    accents: str = "keep"
    alphabet: str = "word"
    min_length: int = 2
    stop_words: tuple[str, ...] = ()
    ngrams: int = 1

    def __post_init__(self) -> None:
        if self.alphabet not in ALPHABETS or self.accents not in ACCENT_RULES:
            raise InputError(
                f"A tokenizer's alphabet is one of {', '.join(ALPHABETS)}, "
                f"and its accents one of {', '.join(ACCENT_RULES)}."
            )
        if not (1 <= self.min_length <= MAX_MIN_LENGTH and 1 <= self.ngrams <= MAX_NGRAM):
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
        """The words of a message, then each run of 2 to `ngrams` of them, joined by a space."""
        if self.lowercase:
            message = message.lower()
        if self.accents == "compose":
            message = unicodedata.normalize("NFC", message)
        elif self.accents != "keep" and not message.isascii():
            dropped = unicodedata.combining if self.accents == "unicode" else lambda c: not c.isascii()
            message = "".join(c for c in unicodedata.normalize("NFKD", message) if not dropped(c))
        words = self._pattern.findall(message)
        if self.stop_words:
            words = [word for word in words if word not in self._stop_words]
        sizes = range(2, self.ngrams + 1)
        return words + [" ".join(words[at : at + n]) for n in sizes for at in range(len(words) - n + 1)]

    def to_json(self) -> dict[str, Any]:
        return {
            "lowercase": self.lowercase,
            "accents": self.accents,
            "alphabet": self.alphabet,
            "min_length": self.min_length,
            "stop_words": list(self.stop_words),
            "ngrams": self.ngrams,
        }

    @classmethod
    def from_json(cls, document: Document) -> "Tokenizer":
        return cls(
            document.take("lowercase", bool, cls.lowercase),
            document.take("accents", str, cls.accents),
            document.take("alphabet", str, cls.alphabet),
            document.take("min_length", int, cls.min_length),
            document.texts("stop_words", []),
            document.take("ngrams", int, cls.ngrams),
        )


# For models trained here. Some systems save an accent as a character of its own, which would split a word.
TRAINING_TOKENIZER = Tokenizer(accents="compose")
