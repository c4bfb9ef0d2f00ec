"""What each layer's vectors mean: a function from a case's `input` to its `output`.

A case with `error` must fail with that reason. Bytes are hexadecimal, and large integers decimal strings.
After a deliberate change of the protocol, `python -m tests.vectors.layers` rewrites the outputs.
"""

import json
from pathlib import Path

import numpy as np

from tests.vectors.stream_layers import STREAM_LAYERS
from veilml.schema import Schema
from veilml.tables import open_table as open_rows
from veilml.token import Token
from veilml_core.classification.runner import Runner, decide_under
from veilml_core.classification.scoring import Plan
from veilml_core.classification.user import UnaryRound, User
from veilml_core.errors import VeilError
from veilml_core.ot import base
from veilml_core.ot.delta import Delta
from veilml_core.ot.softspoken import SoftSpokenReceiver, SoftSpokenSender
from veilml_core.ring import ring
from veilml_core.sealed_model import open_table
from veilml_core.shape import Rows, Shape
from veilml_core.symmetric import Hasher, Permutation, as_blocks, digest

FOLDER = Path(__file__).parent
unhex = bytes.fromhex


def shape_of(fields):
    return Shape(fields["classes"], fields["width"], tuple(fields["choices"]), tuple(fields["numbers"]))


def base_keys(seed):
    """k[b][i] is expand(seed, zero block, 128b + i)."""
    return Permutation(unhex(seed)).expand(np.zeros(2, np.uint64), 256).reshape(2, 128, 2)


def symmetric(label, parts, key, block):
    blocks = as_blocks(unhex(block) * 3, 3)
    return {
        "digest": digest(label, *map(unhex, parts)).hex(),
        "expand_0_to_2": Permutation(unhex(key)).expand(blocks[0], 3).tobytes().hex(),
        "hash_0_to_2": Hasher(unhex(key)).hash(blocks).tobytes().hex(),
    }


def token(file):
    opened = Token.from_bytes(file.encode())
    return {"owner": opened.owner, "name": opened.name, "key_id": opened.key.public.key_id}


def table(token, shape, ciphertexts):
    values = open_table(Token.from_bytes(token.encode()).key, shape_of(shape), [unhex(ciphertexts)])
    return {"table": ring(shape["width"]).to_ints(values).astype(str).tolist()}


def sealed_schema(token, version, shape, stored):
    """`stored` is a Session's `schema`."""
    opened = Token.from_bytes(token.encode()).open_schema(unhex(stored), version, shape_of(shape))
    return {"schema": opened.decode()}


def base_ot(secret, session_id, points):
    sender = base.BaseSender(unhex(secret))
    return {
        "point": sender.point.hex(),
        "keys": sender.keys(unhex(session_id), unhex(points)).tobytes().hex(),
    }


def extension(base_key_seed, session_id, nonce, count):
    receiver = SoftSpokenReceiver(unhex(session_id), base_keys(base_key_seed))
    pool, message = receiver.request(count, unhex(nonce))
    keys, choices = pool.choose(np.zeros(count, np.uint8))
    return {
        "trees": receiver.trees.hex(),
        "extension": message.hex(),
        "choices": choices.hex(),
        "keys": keys.tobytes().hex(),
    }


def user_round(base_key_seed, session_id, nonce, shape, table, choices, numbers):
    plan, session = Plan(shape_of(shape)), unhex(session_id)
    masked = plan.ring.from_ints([[int(value) for value in line] for line in table])
    user = User(session, plan, masked, SoftSpokenReceiver(session, base_keys(base_key_seed)))
    return user, UnaryRound(
        user, Rows(np.array(choices, np.uint32), np.array(numbers, np.uint32)), unhex(nonce)
    )


def calls(score_hash_key, tables, decide_hash_key, gates, decoding, runner, **users):
    """The user's side of Score and Decide. `runner` holds secrets that only a server's test needs."""
    _, call = user_round(**users)
    flips = call.scored(unhex(score_hash_key), unhex(tables))
    indexes = call.decided(unhex(decide_hash_key), unhex(gates), unhex(decoding))
    return {
        "extension": call.extension.hex(),
        "score_flips": call.flips.hex(),
        "decide_flips": flips.hex(),
        "indexes": indexes.tolist(),
    }


def runners_replies(runner, score_hash_key, decide_hash_key, **users):
    (user, call), delta = user_round(**users), Delta(unhex(runner["delta"]))
    chosen = base_keys(users["base_key_seed"])[delta.columns(), np.arange(128)]
    sender = SoftSpokenSender.from_base(user.session, delta, chosen, user.receiver.trees)
    server = Runner(user.session, user.plan, unhex(runner["mask_seed"]), sender)
    hash_key = unhex(score_hash_key)
    tables, pending = server.score_under(hash_key, len(users["choices"]), call.extension, call.flips)
    gates, decoding = decide_under(unhex(decide_hash_key), pending, call.scored(hash_key, tables))
    return {"tables": tables.hex(), "gates": gates.hex(), "decoding": decoding.hex()}


def spans(seed, rows, score_hash_key, **users):
    """Calls too long to write out, so their inputs are streams: part i expands the words i and 0.

    Part 1 has a byte for each value of the table. Part 2 has one for each row's choices and then numbers,
    taken modulo their entries or 2^bits. Part 3 is Score's tables.
    """

    def stream(part, length):
        blocks = Permutation(unhex(seed)).expand(np.array([part, 0], np.uint64), -(-length // 16))
        return np.frombuffer(blocks.tobytes()[:length], np.uint8)

    shape = shape_of(users["shape"])
    sizes, split = [*shape.choices, *(1 << bits for bits in shape.numbers)], len(shape.choices)
    values = stream(1, shape.lines * shape.columns).reshape(shape.lines, -1)
    terms = stream(2, rows * len(sizes)).reshape(rows, -1) % np.array(sizes)
    _, call = user_round(table=values, choices=terms[:, :split], numbers=terms[:, split:], **users)
    entries = sum(shape.choices) - split + sum(shape.numbers)
    tables = stream(3, rows * entries * shape.columns * -(-shape.width // 8)).tobytes()
    flips = call.scored(unhex(score_hash_key), tables)
    return {"table_bytes": len(tables), "sent": digest("vector", call.extension, call.flips, flips).hex()}


def schema(schema, rows, unknown):
    """Each row on its own gives its choices and numbers, or the reason why it is refused."""
    opened = Schema.from_json(json.dumps(schema).encode())

    def encoded(row):
        try:
            (batch,) = open_rows([row], columns=opened.columns).batches(1)
            terms = opened.encode(batch, unknown=unknown)
        except VeilError as error:
            return error.reason.name
        return {"choices": terms.choices[0].tolist(), "numbers": terms.dense_numbers[0].tolist()}

    shape = opened.shape
    sizes = {"choices": list(shape.choices), "numbers": list(shape.numbers)}
    sizes |= {"max_length": shape.max_length} if shape.max_length else {}
    return {"shape": {"classes": shape.classes, "width": shape.width, **sizes}, "rows": [*map(encoded, rows)]}


LAYERS = [symmetric, token, sealed_schema, table, base_ot, extension, calls, spans, schema, *STREAM_LAYERS]


def cases(layer):
    return json.loads((FOLDER / f"{layer.__name__}.json").read_text())


def solved(layer, case):
    try:
        outcome = {"output": layer(**case["input"])}
    except VeilError as error:
        outcome = {"error": error.reason.name}
    return {"name": case["name"], "input": case["input"], **outcome}


def write(layer, unsolved):
    lines = ",\n".join(json.dumps(solved(layer, case)) for case in unsolved)
    (FOLDER / f"{layer.__name__}.json").write_text(f"[\n{lines}\n]\n")


if __name__ == "__main__":
    for each in LAYERS:
        write(each, cases(each))
