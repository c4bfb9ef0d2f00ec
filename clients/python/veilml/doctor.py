"""Checks from this machine's settings out to each service. Each failure comes with its fix."""

import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC
from functools import partial
from importlib.metadata import version
from typing import Literal

from grpc_health.v1 import health_pb2, health_pb2_grpc

from veilml import config
from veilml.connection import FIRST_CONTACT_SECONDS, Connection
from veilml.records import enum_word
from veilml_core.errors import Reason, VeilError
from veilml_protos import model_store_pb2 as store

ANSWER_SECONDS = 5.0
MAX_CLOCK_SKEW_SECONDS = 60
NEARLY_FULL = 0.9

# What each service's health endpoint answers for, with the operator's fix.
RUNNER_NEEDS = {
    "redis": "Start Redis, or correct the runner's VEILML_REDIS_URL.",
    "key-holder": "Start the key-holder. If it runs, its /readyz and its log say what is wrong.",
    "model-store": "Check the runner's address for the model-store, and its certificate.",
}
DATABASE_FIX = "Start the database, or correct the model-store's database URL."


@dataclass(frozen=True)
class Finding:
    check: str
    status: Literal["ok", "warning", "failed"]
    detail: str
    fix: str = ""


def examine(
    address: str | None = None,
    ca_file: str | None = None,
    account: str | None = None,
    token: str | None = None,
    credential: str | None = None,
) -> Iterator[Finding]:
    """Findings as they are made, with none for what lies behind a failure. The config fills any gaps."""
    try:
        target = config.resolve(address, ca_file, account)
        connection = Connection(target.required_address(), target.ca_file)
    except VeilError as error:
        yield Finding("settings", "failed", error.message, error.hint)
        return
    yield _settings()
    connection.account, connection.credential = target.account, credential or target.credential
    connection.call_seconds = connection.busy_seconds = ANSWER_SECONDS
    connection.restart_seconds = FIRST_CONTACT_SECONDS
    try:
        yield from _deployment(connection, target, token)
    finally:
        connection.close()


def _deployment(connection: Connection, target: config.Target, token: str | None) -> Iterator[Finding]:
    start = "Start it with `veilml up`." if target.state else "Check the address, and that the service runs."
    yield (reached := _try("model-store", partial(_store, connection), start))
    if reached.status == "failed":
        return
    yield (database := _try("database", partial(_database, connection)))
    if database.status == "failed":
        return
    yield _try("disk", partial(_disk, connection))
    yield from _description(connection)
    start = "Start the runner, or correct the runner address that the model-store gives out."
    yield (runner := _try("runner", partial(_runner, connection), start))
    if runner.status != "failed":
        for name in RUNNER_NEEDS:
            yield _try(f"runner to {name}", partial(_runner_link, connection, name))
    if connection.credential is None:
        fix = "Run `veilml register NAME` or `veilml login NAME`."
        yield Finding("login", "failed" if token else "warning", "You are not logged in.", fix)
        return
    yield (login := _try("login", partial(_login, connection)))
    if token and login.status != "failed":
        yield _try("token", partial(_token, connection, token))


def _try(check: str, probe: Callable[[], str | Finding], start_hint: str | None = None) -> Finding:
    """`start_hint` replaces the usual advice for a silent service, which is to run this very check."""
    try:
        found = probe()
    except VeilError as error:
        silent = error.reason in (Reason.UNREACHABLE, Reason.TIMED_OUT) and error.hint == error.reason.hint
        fix = (start_hint or "The service's log says more.") if silent else error.hint
        return Finding(check, "failed", error.message, fix)
    return found if isinstance(found, Finding) else Finding(check, "ok", found)


def _settings() -> Finding:
    path = config.config_path()
    if not path.exists():
        return Finding("settings", "ok", f"Nothing is saved in {path.parent} yet.")
    if os.name == "posix" and path.stat().st_mode & 0o077:
        return Finding("settings", "warning", f"Others can read the logins in {path}.", f"chmod 600 {path}")
    return Finding("settings", "ok", str(path))


def _health(connection: Connection, *, on_runner: bool = False) -> dict[str, bool]:
    """Whether each thing that the service watches is well."""
    health = health_pb2_grpc.HealthStub(connection.runner_channel if on_runner else connection.store_channel)
    reply = connection.retrying(
        lambda: health.List(health_pb2.HealthListRequest(), timeout=ANSWER_SECONDS),
        connection.runner_name if on_runner else connection.store_name,
    )
    return {name: found.status == found.SERVING for name, found in reply.statuses.items()}


def _store(connection: Connection) -> str:
    _health(connection)
    return f"{connection.address} answers, with a trusted certificate."


def _database(connection: Connection) -> str:
    if not _health(connection).get("database"):
        raise VeilError(Reason.UNREACHABLE, "The model-store cannot use its database.", DATABASE_FIX)
    registration = enum_word(store.Registration, connection.describe().registration)
    return f"The catalogue answers; registration is {registration}."


def _disk(connection: Connection) -> str | Finding:
    if (has_room := _health(connection).get("disk")) is None:
        return Finding("disk", "warning", "This server does not report on its disk.", "Upgrade the server.")
    if not has_room:
        hint = "Delete models that you no longer need, or have the operator free disk space."
        raise VeilError(Reason.STORAGE_FULL, "The model-store's disk is full.", hint)
    return "The database has room."


def _description(connection: Connection) -> Iterator[Finding]:
    """Only what is amiss in the facts that the store gives out."""
    facts, release = connection.describe(), version("veilml")
    if facts.release != release:
        detail = f"The server runs veilml {facts.release}, and this machine {release}."
        yield Finding("release", "warning", detail, Reason.UNSUPPORTED_VERSION.hint)
    if (skew := abs(facts.time.ToSeconds() - time.time())) > MAX_CLOCK_SKEW_SECONDS:
        detail = f"This machine's clock is {skew:,.0f} seconds from the server's."
        yield Finding("clock", "warning", detail, "Set both clocks by NTP.")
    if not facts.HasField("key"):
        detail = "The key-holder has not announced a key, so nobody can publish."
        yield Finding("key", "failed", detail, RUNNER_NEEDS["key-holder"])


def _runner(connection: Connection) -> str:
    _health(connection, on_runner=True)
    return f"{connection.runner_address} answers, with a trusted certificate."


def _runner_link(connection: Connection, name: str) -> str | Finding:
    health = _health(connection, on_runner=True)
    if name == "redis" and name not in health:
        detail = "The runner has no Redis. It keeps sessions in its own memory, which suits one runner only."
        return Finding("sessions", "warning", detail, "Install Redis, or set the runner's VEILML_REDIS_URL.")
    if not health.get(name):
        raise VeilError(Reason.UNREACHABLE, f"The runner cannot use its {name}.", RUNNER_NEEDS[name])
    return "Working."


def _login(connection: Connection) -> str | Finding:
    account = connection.call(connection.store.GetAccount, store.GetAccountRequest())
    stored = (
        f"{account.versions:,} of {account.max_versions:,} model versions and "
        f"{account.stored_bytes / 1e6:,.0f} of {account.max_stored_bytes / 1e6:,.0f} MB"
    )
    if (
        account.versions > NEARLY_FULL * account.max_versions
        or account.stored_bytes > NEARLY_FULL * account.max_stored_bytes
    ):
        return Finding("login", "warning", f"{account.name} uses {stored}.", Reason.QUOTA_EXCEEDED.hint)
    return f"{account.name}, until {account.expire_time.ToDatetime(UTC).astimezone():%F}; uses {stored}."


def _token(connection: Connection, path: str) -> str:
    from veilml.token import Token

    token = Token.load(path)
    name = f"{token.owner}/{token.name}"
    request = store.GetModelRequest(owner=token.owner, name=token.name, owner_key_id=token.key.public.key_id)
    model = connection.call(connection.store.GetModel, request).model
    opens = f"It opens version {model.version} of {name}"
    if token.owner == connection.account:
        return f"{opens}, which you own."
    if not model.HasField("grant"):
        raise VeilError(Reason.NOT_GRANTED, f"{opens}, but you have no grant.")
    if model.grant.revoked:
        raise VeilError(Reason.GRANT_REVOKED, f"{opens}, but your grant was revoked.")
    if not model.grant.remaining_rows:
        raise VeilError(Reason.BUDGET_SPENT, f"{opens}, but your budget is spent.")
    return f"{opens}; rows left: {model.grant.remaining_rows:,}."
