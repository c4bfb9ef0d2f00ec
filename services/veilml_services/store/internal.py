"""What the store does for the key-holder and the runners."""

import time
from collections.abc import Iterator

from sqlalchemy import Connection, bindparam, case

from veilml_core.errors import Reason, VeilError, malformed
from veilml_protos import store_internal_pb2 as pb
from veilml_protos.model_store_pb2 import AUDIT_ACTION_USE
from veilml_services.common.callers import (
    ForService,
    Scope,
    ServiceCaller,
)
from veilml_services.common.leasing import MAX_REPORTED, MAX_RETURNS, MAX_SPARE_ROWS, UNLIMITED, budget_spent
from veilml_services.common.roles import KEY_HOLDER, RUNNER
from veilml_services.store import audit, budgets, catalogue, epoch, keys, payments, spare_rows
from veilml_services.store.accounts.credentials import authenticate
from veilml_services.store.checks import clean_id
from veilml_services.store.database import Database
from veilml_services.store.tables import audit_events, grants, versions

_PAYMENT_ID_BYTES = 32
_ENTRY = catalogue.ENTRIES.where(versions.c.id == bindparam("version_id"))
_GRANT = grants.c.id == bindparam("grant")
_ROWS = bindparam("count", type_=grants.c.used.type)
_TAKE = grants.update().where(_GRANT).values(remaining=grants.c.remaining - _ROWS, used=grants.c.used + _ROWS)
_GIVE_BACK = (
    grants.update()
    .where(_GRANT, grants.c.used >= _ROWS)
    .values(
        remaining=grants.c.remaining + case((grants.c.budget_id == bindparam("budget"), _ROWS), else_=0),
        used=grants.c.used - _ROWS,
    )
)
_UNCOUNT = (
    audit_events.update()
    .where(audit_events.c.id == bindparam("event"), audit_events.c.action == AUDIT_ACTION_USE)
    .where(audit_events.c.rows >= _ROWS)
    .values(rows=audit_events.c.rows - _ROWS)
)


class StoreInternal:
    def __init__(self, database: Database) -> None:
        self._database = database

    @ForService(KEY_HOLDER)
    def RegisterKeys(
        self, request: pb.RegisterKeysRequest, _caller: ServiceCaller
    ) -> pb.RegisterKeysResponse:
        return pb.RegisterKeysResponse(missing_key_ids=keys.register(self._database, request))

    @ForService(KEY_HOLDER)
    def Authorize(self, request: pb.AuthorizeRequest, _caller: ServiceCaller) -> pb.AuthorizeResponse:
        with self._database.read() as connection:
            principal = authenticate(connection, request.credential).principal
            principal.require(Scope.CLASSIFY)
            account = principal.account
            entries = catalogue.find_versions(
                connection, account, request.owner, request.name, owner_key_id=request.owner_key_id
            )
        _check_grant(entries[0], account)
        if not request.owner_key_id:
            raise malformed("The request must name the token's public key.")
        entry = catalogue.choose_version(entries, request.version, request.owner_key_id)
        return pb.AuthorizeResponse(model_id=entry.id, account=account, account_id=principal.account_id)

    @ForService(KEY_HOLDER)
    def ReadModel(
        self, request: pb.ReadModelRequest, _caller: ServiceCaller
    ) -> Iterator[pb.ReadModelResponse]:
        return catalogue.read_model(self._database, request.model_id, request.binds_owner_id)

    @ForService(RUNNER)
    def GetEpoch(self, _request: pb.GetEpochRequest, _caller: ServiceCaller) -> pb.GetEpochResponse:
        with self._database.read() as connection:
            return pb.GetEpochResponse(epoch=epoch.read(connection))

    @ForService(RUNNER)
    def Lease(self, request: pb.LeaseRequest, _caller: ServiceCaller) -> pb.LeaseResponse:
        with self._database.write() if request.rows else self._database.read() as connection:
            lease = pb.LeaseResponse(epoch=epoch.read(connection), remaining=UNLIMITED)
            principal, expires_at = authenticate(connection, request.credential)
            lease.account, lease.account_id = principal.account, principal.account_id
            lease.scopes.extend(principal.scopes)
            lease.valid_seconds = expires_at - time.time()
            if not request.model_id:
                return lease
            principal.require(Scope.CLASSIFY)
            _take_rows(connection, lease, request.model_id, request.rows, request.spare)
            if lease.rows:
                spare_rows.end(connection, [clean_id(request.spare_id)])
            if lease.rows > request.rows:
                lease.spare_id = spare_rows.begin(connection, lease.receipt, lease.rows - request.rows)
        return lease

    @ForService(RUNNER)
    def Charge(self, request: pb.ChargeRequest, _caller: ServiceCaller) -> pb.ChargeResponse:
        if len(request.payment_id) != _PAYMENT_ID_BYTES or not request.rows:
            raise malformed("A charge needs its id and its rows.")
        with self._database.write() as connection:
            principal = authenticate(connection, request.credential).principal
            principal.require(Scope.CLASSIFY)
            if not payments.record(connection, request.payment_id):
                return pb.ChargeResponse(repeated=True)
            lease = pb.LeaseResponse(account=principal.account, remaining=UNLIMITED)
            _take_rows(connection, lease, request.model_id, request.rows, spare=0)
            if not lease.rows:
                raise budget_spent(lease.remaining, request.rows)  # which also undoes the record
        return pb.ChargeResponse(remaining=lease.remaining)

    @ForService(RUNNER)
    def ReturnRows(self, request: pb.ReturnRowsRequest, _caller: ServiceCaller) -> pb.ReturnRowsResponse:
        if len(request.unused) > MAX_RETURNS or any(unused.rows > UNLIMITED for unused in request.unused):
            raise malformed("More is handed back than can have been leased.")
        returns = [
            (
                clean_id(unused.receipt.grant_id),
                unused.receipt.event_id,
                clean_id(unused.receipt.budget_id),
                unused.rows,
            )
            for unused in request.unused
        ]
        with self._database.write() as connection:
            for grant, event, budget, rows in sorted(returns):  # one order of locks, so no deadlock
                connection.execute(_GIVE_BACK, {"grant": grant, "budget": budget, "count": rows})
                connection.execute(_UNCOUNT, {"event": event, "count": rows})
            spare_rows.end(connection, [clean_id(unused.spare_id) for unused in request.unused])
        return pb.ReturnRowsResponse()

    @ForService(RUNNER)
    def ReportSpareRows(
        self, request: pb.ReportSpareRowsRequest, _caller: ServiceCaller
    ) -> pb.ReportSpareRowsResponse:
        if len(request.rows) > MAX_REPORTED or any(rows > MAX_SPARE_ROWS for rows in request.rows.values()):
            raise malformed("More is reported than can have been leased.")
        with self._database.write() as connection:
            spare_rows.report(connection, {clean_id(record): rows for record, rows in request.rows.items()})
        return pb.ReportSpareRowsResponse()


def _take_rows(connection: Connection, lease: pb.LeaseResponse, model_id: str, rows: int, spare: int) -> None:
    """Check the grant of the lease's account, and move rows from its budget to the lease if all fit."""
    wanted = {"caller": lease.account, "version_id": clean_id(model_id)}
    if (entry := connection.execute(_ENTRY, wanted).first()) is None:
        raise catalogue.deleted()
    _check_grant(entry, lease.account)
    reference = _read_budget(connection, entry, lease, lock=rows > 0) if entry.grant_id else ""
    if 0 < rows <= lease.remaining:
        lease.rows = rows + min(spare, MAX_SPARE_ROWS, (lease.remaining - rows) // 16)
        if entry.grant_id:
            lease.remaining -= lease.rows
            connection.execute(_TAKE, {"grant": entry.grant_id, "count": lease.rows})
        lease.receipt.event_id = audit.record_use(
            connection, entry.owner, entry.name, entry.version, lease.account, reference, lease.rows
        )


def _check_grant(entry: catalogue.Entry, account: str) -> None:
    if account != entry.owner and not entry.grant_id:
        raise VeilError(Reason.NOT_GRANTED, f"{account} has no grant for {entry.owner}/{entry.name}.")
    if entry.revoked:
        raise catalogue.revoked(entry)
    if entry.grant_id and budgets.budget_of(entry).expired:
        raise VeilError(Reason.GRANT_EXPIRED, f"Your grant for {entry.owner}/{entry.name} has expired.")


def _read_budget(
    connection: Connection, entry: catalogue.Entry, lease: pb.LeaseResponse, *, lock: bool
) -> str:
    """Fill in the lease, and return the reference of the grant that pays."""
    if (row := budgets.lock(connection, entry.grant_id) if lock else entry) is None:
        raise catalogue.deleted()
    budget = budgets.budget_of(row)
    lease.remaining = budget.remaining
    lease.valid_seconds = min(lease.valid_seconds, budget.valid_until - time.time())
    lease.receipt.grant_id, lease.receipt.budget_id = entry.grant_id, budget.id
    return row.reference
