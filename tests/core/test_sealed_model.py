import dataclasses
import random
import secrets

import numpy as np
import pytest

from veilml_core.errors import VeilError
from veilml_core.ring import ring
from veilml_core.sealed_model import (
    ModelContext,
    open_mask_key,
    open_table,
    reblind,
    seal_model,
    session_mask,
    user_seed,
)
from veilml_core.sealing import BrokenSealError, Sealer
from veilml_core.shape import Shape


def published(shape, token_key, holder_key):
    draw = random.Random(0).getrandbits
    table = np.array([draw(shape.width) for _ in range(shape.lines * shape.columns)], object)
    table = table.reshape(shape.lines, shape.columns)
    context = ModelContext("alice", "iris", 1, token_key.public, bytes(32), shape, "an id")
    sealed_seed, chunks = seal_model(table, token_key, holder_key.public, context)
    return table, context, sealed_seed, list(chunks)


def session(context, sealed_seed, chunks, token_key, holder_key):
    """That of a new account."""
    mask_key = open_mask_key(sealed_seed, holder_key, context)
    seed = user_seed(mask_key, secrets.token_hex(16))
    reblinded = reblind(mask_key, seed, context, chunks)
    integers, users = ring(context.shape.width), open_table(token_key, context.shape, reblinded)
    return integers.to_ints(users), integers.to_ints(
        integers.subtract(users, session_mask(seed, context.shape))
    )


@pytest.mark.parametrize(
    "shape", [Shape(1, 8), Shape(3, 22, (11, 4)), Shape(9, 64, (70,)), Shape(2, 128, (4000,))]
)
def test_user_and_runner_hold_shares_of_the_table(shape, token_key, holder_key):
    table, *model = published(shape, token_key, holder_key)
    assert (session(*model, token_key, holder_key)[1] == table).all()


def test_two_users_shares_and_the_stored_table_are_unrelated(token_key, holder_key):
    table, *model = published(Shape(5, 64, (300,)), token_key, holder_key)
    first, second = (session(*model, token_key, holder_key)[0] for _ in range(2))
    stored = ring(64).to_ints(open_table(token_key, model[0].shape, model[2]))
    for one, other in [(first, second), (first, table), (stored, table), (stored, first)]:
        assert 0.48 < ring(64).to_bits(ring(64).from_ints(one - other)).mean() < 0.52


@pytest.mark.parametrize(
    "change",
    [
        {"owner": "mallory"},
        {"name": "copy"},
        {"version": 2},
        {"schema_digest": b"\1" * 32},
        {"owner_id": "another"},
    ],
)
def test_a_sealed_seed_is_useless_in_another_model(change, token_key, holder_key):
    table, context, *rest = published(Shape(3, 64, (40,)), token_key, holder_key)
    _, recovered = session(dataclasses.replace(context, **change), *rest, token_key, holder_key)
    assert not (recovered == table).any()


def test_a_short_model_is_refused(token_key, holder_key):
    _, context, _, chunks = published(Shape(3, 64, (40,)), token_key, holder_key)
    with pytest.raises(VeilError, match="number of ciphertexts"):
        open_table(token_key, context.shape, [chunks[0][512:]])


def test_a_seal_binds_key_purpose_and_content():
    sealer = Sealer(b"k" * 32)
    sealed = sealer.seal(b"state", b"session 1")
    assert sealer.open(sealed, b"session 1") == b"state"
    for opener, data, purpose in [
        (sealer, sealed, b"session 2"),
        (sealer, sealed[:-1], b"session 1"),
        (sealer, b"", b"session 1"),
        (Sealer(b"j" * 32), sealed, b"session 1"),
    ]:
        with pytest.raises(BrokenSealError):
            opener.open(data, purpose)
