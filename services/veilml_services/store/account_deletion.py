"""Deleting an account, so that whoever takes its name next inherits nothing.

Other people's records still mention it: an owner's bill, or a finished job. So the account leaves a
tombstone under a name that nobody can register, and whatever remains of it moves there.
"""

import secrets
import time

from sqlalchemy import Connection, select

from veilml_common.jobs import UNFINISHED
from veilml_core.errors import Reason, VeilError
from veilml_protos import model_store_pb2 as pb
from veilml_protos.clustering_pb2 import JOB_STATE_CANCELLED
from veilml_services.store import audit, blobs, catalogue, tables
from veilml_services.store.accounts import records
from veilml_services.store.jobs import records as jobs
from veilml_services.store.jobs import results
from veilml_services.store.tables import accounts, audit_events, credentials, grants, job_members, models


def delete_account(connection: Connection, account: records.Account, address: str) -> None:
    """The account must be locked, and the transaction one that shrinks access."""
    name = account.name
    # The stronger lock also waits for, and then keeps out, whoever adds a row that refers to the account.
    connection.execute(select(accounts.c.name).where(accounts.c.name == name).with_for_update())
    connection.execute(credentials.delete().where(credentials.c.account == name))
    _leave_jobs(connection, name)
    _delete_models_and_grants(connection, name)
    audit.record_account(connection, pb.AUDIT_ACTION_DELETE_ACCOUNT, name, address)
    _leave_tombstone(connection, account)


def _leave_jobs(connection: Connection, name: str) -> None:
    why = VeilError(
        Reason.JOB_STATE, f"The job was cancelled, because {name} has been deleted.", "Propose a new one."
    )
    own = select(job_members.c.job_id).where(job_members.c.account == name).order_by(job_members.c.job_id)
    for job_id in connection.scalars(own).all():
        job = jobs.find(connection, job_id, lock=True)
        if job and job.state in UNFINISHED:
            jobs.end(connection, job, JOB_STATE_CANCELLED, why, actor=name)
        elif job:
            results.delete(connection, job, name)


def _delete_models_and_grants(connection: Connection, name: str) -> None:
    entries = connection.execute(catalogue.ENTRIES.where(models.c.owner == name), {"caller": name}).all()
    catalogue.delete_versions(connection, entries)
    own_models = select(models.c.id).where(models.c.owner == name)
    connection.execute(grants.delete().where(grants.c.model_id.in_(own_models) | (grants.c.account == name)))
    connection.execute(models.delete().where(models.c.owner == name))
    uploads = select(tables.blobs.c.id).where(tables.blobs.c.account == name, tables.blobs.c.expires_at > 0)
    blobs.discard(connection, list(connection.scalars(uploads)))  # those under way


def _leave_tombstone(connection: Connection, account: records.Account) -> None:
    name, tombstone = account.name, f"{account.name} (deleted {account.id[:12]})"
    row = {
        "name": tombstone,
        "password_hash": "",
        "created_at": account.created_at,
        "deleted_at": time.time(),
    }
    connection.execute(accounts.insert(), row | {"id": secrets.token_hex(16)})
    for table in tables.metadata.sorted_tables:
        for key in table.foreign_keys:
            if key.column is accounts.c.name:
                connection.execute(table.update().where(key.parent == name).values({key.parent: tombstone}))
    for column in audit_events.c["owner", "account"]:
        # A key would merge the next account's events into these.
        connection.execute(
            audit_events.update().where(column == name).values({column: tombstone, "unique_key": None})
        )
    connection.execute(accounts.delete().where(accounts.c.name == name))
