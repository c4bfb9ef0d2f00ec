"""Random integer models and rows, and their scores in Python's integers."""

import numpy as np
from hypothesis import strategies as st

from veilml_core.ring import ring
from veilml_core.sealed_model import session_mask
from veilml_core.shape import Rows, Shape, SparseNumbers

MASK_SEED = bytes(range(32))

shapes = st.builds(
    Shape,
    st.sampled_from([1, 2, 3, 5, 6, 7, 24]),
    st.sampled_from([22, 32, 47, 64, 128]),
    st.lists(st.integers(2, 20), max_size=5).map(tuple),
    st.lists(st.integers(1, 11), max_size=4).map(tuple),
)


def random_rows(shape, count, rng):
    """The first row is as large as a row can be."""
    limits = np.array([*shape.choices, *(1 << bits for bits in shape.numbers)], np.int64)
    terms = rng.integers(limits, size=(count, len(limits))).astype(np.uint32)
    terms[0] = limits - 1
    return Rows(terms[:, : len(shape.choices)], terms[:, len(shape.choices) :])


def random_messages(shape, count, rng, words=12):
    """Sparse rows. The first is as long as the shape allows, and the last is empty."""
    terms = [np.sort(rng.choice(len(shape.numbers), words, replace=False)) for _ in range(count - 1)]
    values = rng.integers(1, 4, (count - 1) * words).astype(np.uint32)
    values[:words] = int(shape.max_length / words**0.5)
    starts = np.append(np.arange(count), count - 1) * words
    numbers = SparseNumbers(starts, np.concatenate(terms), values, len(shape.numbers))
    return Rows(np.zeros((count, 0), np.uint32), numbers)


def random_table(shape, rng, steps=50):
    """[line, class - 1]. Few steps give many ties."""
    worst = 1 + len(shape.choices) + sum(1 << bits for bits in shape.numbers)
    unit = max(1, (1 << shape.width - 2) // worst // steps)
    return rng.integers(1 - steps, steps, size=(shape.lines, shape.columns)).astype(object) * unit


def plain_scores(shape, table, rows):
    """[row, class - 1]."""
    flags = [rows.choices[:, [term]] == np.arange(1, size) for term, size in enumerate(shape.choices)]
    weights = np.hstack([np.ones((len(rows), 1), int), *flags, rows.dense_numbers])
    used = weights.any(axis=0)
    return weights[:, used].astype(object).dot(table[used])


def plain_indexes(shape, table, rows):
    return np.hstack([np.zeros((len(rows), 1), object), plain_scores(shape, table, rows)]).argmax(axis=1)


def shared_tables(shape, table):
    """The user's W + M1 and the runner's -M1, as [class - 1, line]."""
    integers, mask = ring(shape.width), session_mask(MASK_SEED, shape)
    return integers.add(integers.from_ints(table), mask).T.copy(), integers.negate(mask).T.copy()
