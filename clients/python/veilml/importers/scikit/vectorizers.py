"""scikit-learn's steps for text."""

import re
from typing import Any

from veilml.importers.blocks import Values, Words, normalised
from veilml.importers.derived import is_bare_column, unsupported
from veilml.importers.scikit.names import name_of, refuse_options
from veilml.importers.scikit.scalers import each
from veilml.schema.text import HashedText, Text, Weighting
from veilml.schema.tokenizer import ANALYZERS, MAX_NGRAM, Tokenizer

_ALPHABETS = {
    r"\w": "word",
    r"\S": "nonspace",
    r"[^\s]": "nonspace",
    "[a-zA-Z]": "letters",
    "[A-Za-z]": "letters",
    "[a-zA-Z0-9]": "alphanumeric",
    "[A-Za-z0-9]": "alphanumeric",
}
_RUN = re.compile(r"(?:\(\?u\))?(\\b|)(\\w|\\S|\[[^]]+\])(?:(\2?)\+|\{(\d\d?),\})\1")
_NO_CODE = "Users' machines run no code from a schema, so use the vectorizer's own options."


def _column(step: Any, values: Values) -> str:
    if len(values) != 1 or not is_bare_column(values[0]):
        raise unsupported(f"{name_of(step)} on anything but one unchanged column")
    return values[0].formula


def _tokenizer(step: Any, vocabulary: list[str] | None) -> Tokenizer:
    refuse_options(step, input="content")
    for option in ("analyzer", "tokenizer", "preprocessor", "strip_accents"):
        if callable(getattr(step, option)):
            raise unsupported(f"{name_of(step)} with a function for {option}", _NO_CODE)
    shortest, longest = map(int, step.ngram_range)
    if step.analyzer not in ANALYZERS or not 1 <= shortest <= longest <= MAX_NGRAM:
        raise unsupported(f"{name_of(step)} with ngram_range={step.ngram_range!r}")
    rules = {
        "lowercase": bool(step.lowercase),
        "accents": step.strip_accents or "keep",
        "ngrams": longest,
        "min_ngrams": shortest,
        "analyzer": step.analyzer,
    }
    if step.analyzer != "word":
        return Tokenizer(**rules)
    run_of = _RUN.fullmatch(step.token_pattern or "")
    # Word boundaries change nothing around a run of word characters, but do around any other run.
    if not run_of or run_of[2] not in _ALPHABETS or (run_of[1] and run_of[2] != r"\w"):
        hint = r"Use a run of \w, \S, [a-zA-Z] or [a-zA-Z0-9], such as (?u)\b\w+\b."
        raise unsupported(f"{name_of(step)} with token_pattern={step.token_pattern!r}", hint)
    stop_words = set(step.get_stop_words() or ())
    if vocabulary is not None and longest == 1:
        stop_words.intersection_update(vocabulary)
    min_length = int(run_of[4] or 1 + bool(run_of[3]))
    return Tokenizer(
        alphabet=_ALPHABETS[run_of[2]], min_length=min_length, stop_words=tuple(sorted(stop_words)), **rules
    )


def count_vectorizer(step: Any, values: Values) -> Values:
    vocabulary = step.get_feature_names_out().tolist()
    tokenizer = _tokenizer(step, vocabulary)
    words = Words.of(Text(_column(step, values), tuple(vocabulary), tokenizer=tokenizer), len(vocabulary))
    return [words.reweighted(binary=bool(step.binary))]


def tfidf_vectorizer(step: Any, values: Values) -> Values:
    return tfidf_transformer(step, count_vectorizer(step, values))


def hashing_vectorizer(step: Any, values: Values) -> Values:
    buckets, tokenizer = int(step.n_features), _tokenizer(step, None)
    weighting = Weighting(binary=bool(step.binary))
    signed = bool(step.alternate_sign and not step.binary)
    text = HashedText(
        _column(step, values), buckets, (), buckets, signed, tokenizer=tokenizer, weighting=weighting
    )
    words = Words.of(text, buckets)
    return [words.normalised(step.norm) if step.norm else words]


def tfidf_transformer(step: Any, values: Values) -> Values:
    if step.sublinear_tf:
        if not all(isinstance(value, Words) and value.is_plain_counts for value in values):
            raise unsupported(f"{name_of(step)} with sublinear_tf on anything but a vectorizer's counts")
        values = [words.reweighted(damping="log") for words in values]
    if step.use_idf:
        values = each("*", values, step.idf_)
    return normalised(values, step.norm, name_of(step)) if step.norm else values
