"""The layers of the sparse calls and of the stream, on the user's side.

Their inputs are too long to write out, so each is AES-256-CTR from counter zero under
digest("vector", seed, name), with the name as text. Long outputs are given as digest("vector", bytes).
"""

from contextlib import nullcontext
from math import prod

import numpy as np

from veilml_core.best_of_k import Route, best_of_k
from veilml_core.classification.dense import DenseProduct
from veilml_core.classification.sparse import EncryptedTable, call_layout, circuit_shares
from veilml_core.garbling.argmax import index_tags
from veilml_core.lattice import limbs, sampling
from veilml_core.lattice.fft import Spectrum
from veilml_core.lattice.rlwe import Secret, receive_limbs
from veilml_core.lattice.rounding import round_shares
from veilml_core.ot.interface import OtKeys
from veilml_core.ot.naor_pinkas import FromThreeOts
from veilml_core.ot.pools import ChooserPool, pack_bits
from veilml_core.ot.silent.ends import SilentReceiver
from veilml_core.party import Party
from veilml_core.ring import ring
from veilml_core.shape import Rows, Shape
from veilml_core.symmetric import Stream, as_blocks, digest


def named_stream(seed, name):
    return Stream(digest("vector", bytes.fromhex(seed), name.encode()))


class Script:
    """A channel and an OT receiver whose other end is the streams "runner" and "ots".

    Each OT takes a block as its key, and that block's lowest bit as its random choice. Silent OTs are seeded
    by those.
    """

    idle, is_silent, one_of_eight = nullcontext, False, FromThreeOts

    def __init__(self, seed):
        self._runner, self._ots, self.sent = named_stream(seed, "runner"), named_stream(seed, "ots"), b""

    def send(self, data):
        self.sent += data

    def flush(self):
        pass

    def receive(self, size):
        return self._runner.read((size,), np.dtype(np.uint8)).tobytes()

    def extend(self, channel, count):
        keys = self._ots.read((count, 2), np.dtype(np.uint64)).copy()
        return ChooserPool(keys, keys[:, 0].astype(np.uint8) & 1)

    def party(self, silent=False):
        """After its own hash key, which these layers do not use."""
        party = Party(self, OtKeys(b"", receiver=SilentReceiver(self) if silent else self), holds=False)
        self.sent = b""
        return party


def values_from(seed, name, width, *outline):
    """16 little-endian bytes for each value, modulo 2^width."""
    blocks = as_blocks(named_stream(seed, name).read((16 * prod(outline),), np.dtype(np.uint8)), *outline)
    return ring(width).from_ints(blocks[..., 0].astype(object) | blocks[..., 1].astype(object) << 64)


def decimal(width, values):
    return ring(width).to_ints(values).astype(str).tolist()


def sparse_call(seed, shape, choices, numbers):
    """Streams: "table" is the masked table [column][line], "runner" the data, "noise" m[0] then e."""
    shape = Shape(**{name: tuple(size) if isinstance(size, list) else size for name, size in shape.items()})
    layout, script = call_layout(shape), Script(seed)
    table = values_from(seed, "table", shape.width, shape.columns, shape.lines)
    row = Rows(np.array([choices], np.uint32), np.array([numbers], np.uint32))
    noisy = EncryptedTable(layout, table, script.receive).digest_under(
        named_stream(seed, "noise"), row, script.send
    )
    return {
        "modulus_bits": layout.modulus_bits,
        "digest": digest("vector", script.sent).hex(),
        "shares": decimal(shape.width + layout.guard_bits, circuit_shares(layout, noisy, runner=False)[:, 0]),
    }


def dense_batch(seed, session_id, classes, width, values):
    """One message of values [line][row], then rounding. "secret" gives s, and then all noise in order."""
    parameters = DenseProduct(Shape(classes, width, (), (32,) * len(values))).parameters
    bits, stream, script = parameters.modulus_bits, named_stream(seed, "secret"), Script(seed)
    polynomials = sampling.public_polynomials(parameters, bytes.fromhex(session_id), range(1 + len(values)))
    secret, party = Secret.ternary(parameters, stream), script.party()
    public = Spectrum.of(polynomials, bits, secret.length)
    party.send(limbs.pack(secret.encrypt_under(stream, public[:1], None), bits))
    party.send(limbs.pack(secret.encrypt_under(stream, public[1:], np.array(values, np.uint32)), bits))
    noisy = secret.share(
        receive_limbs(party.receive, parameters, classes - 1, parameters.degree), len(values[0])
    )
    return {
        "degree": parameters.degree,
        "modulus_bits": bits,
        "shares": decimal(width, round_shares(party, parameters, noisy)),
        "sent": digest("vector", script.sent).hex(),
    }


def silent_ots(seed, count):
    """The keys of the first OTs, where "ots" are the seed OTs."""
    script = Script(seed)
    keys, _ = SilentReceiver(script).extend(script, count).take(count)
    return {"first": keys[0].tobytes().hex(), "keys": digest("vector", keys.tobytes()).hex()}


def silent_lookups(seed, count):
    """The first folded keys of a lane, as positions and as pads [key][byte]."""
    party = Script(seed).party(silent=True)
    party.one_of_eight.prepare(count)
    pads, positions = party.one_of_eight.take(count, 16)
    return {
        "first": pads[:, 0].tobytes().hex(),
        "positions": digest("vector", positions.tobytes()).hex(),
        "pads": digest("vector", pads.T.tobytes()).hex(),
    }


def best_of_few(seed, classes, width, rows, silent):
    """The best of two or three, from the user's shares "scores" [column][row]."""
    script = Script(seed)
    scores = values_from(seed, "scores", width, classes - 1, rows)
    share = best_of_k(script.party(silent), ring(width), scores, index_tags(classes), Route.LOOKUPS)
    return {
        "sent": digest("vector", script.sent).hex(),
        "index_share": digest("vector", pack_bits(share)).hex(),
    }


STREAM_LAYERS = [sparse_call, dense_batch, silent_ots, silent_lookups, best_of_few]
