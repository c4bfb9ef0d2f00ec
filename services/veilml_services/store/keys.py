"""The key-holder's public keys. The store remembers them, so that the loss of one cannot go unseen."""

from sqlalchemy import Connection, select

from veilml_core.errors import Reason, VeilError, malformed
from veilml_core.paillier import PublicKey
from veilml_protos.model_store_pb2 import HolderKey
from veilml_protos.store_internal_pb2 import RegisterKeysRequest
from veilml_services.store.database import Database, upsert
from veilml_services.store.tables import holder_keys


def primary(connection: Connection) -> HolderKey | None:
    row = connection.execute(select(holder_keys).where(holder_keys.c.is_primary)).first()
    return HolderKey(id=row.id, modulus=row.modulus) if row else None


def for_sealing(connection: Connection, key_id: str | None = None) -> HolderKey:
    """The key with this id, or the primary, if the key-holder could open a model sealed under it."""
    wanted = holder_keys.c.is_primary if key_id is None else holder_keys.c.id == key_id
    row = connection.execute(select(holder_keys).where(wanted)).first()
    if row is None and key_id is None:
        raise VeilError(Reason.UNREACHABLE, "The key-holder has not started yet.")
    if row is None:
        raise malformed("The seed is sealed under a key that this deployment does not have.")
    if row.is_lost:
        raise VeilError(Reason.KEY_LOST, f"The key-holder has lost its key {row.id}.")
    return HolderKey(id=row.id, modulus=row.modulus)


def register(database: Database, request: RegisterKeysRequest) -> list[str]:
    """Returns the ids that the key-holder lacks. While it lacks any, its new keys are not adopted."""
    held = {key.id: key.modulus for key in request.keys}
    if any(PublicKey.from_bytes(modulus).key_id != key_id for key_id, modulus in held.items()):
        raise malformed("A key's id does not match its modulus.")
    with database.read() as connection:
        known = {row.id: row._asdict() for row in connection.execute(select(holder_keys))}
    missing = sorted(known.keys() - held.keys() - set(request.abandoned_key_ids))
    if missing:
        wanted = {key_id: row | {"is_lost": key_id not in held} for key_id, row in known.items()}
    else:
        wanted = {
            key_id: {"id": key_id, "modulus": modulus, "is_primary": place == 0, "is_lost": False}
            for place, (key_id, modulus) in enumerate(held.items())
        }
    if wanted != known:
        with database.write() as connection:
            connection.execute(holder_keys.delete().where(holder_keys.c.id.in_(known.keys() - wanted.keys())))
            for row in wanted.values():
                insert = upsert(connection, holder_keys).values(row)
                connection.execute(insert.on_conflict_do_update(index_elements=["id"], set_=row))
    return missing
