"""The one catalogue of errors. Programs match on the reason, never on the text."""

from collections.abc import Sequence
from enum import Enum
from typing import Any

from veilml_core.redaction import redact

DOMAIN = "veilml"


class Reason(Enum):
    """Each name is an ErrorInfo reason; its value holds the gRPC status and the usual fix."""

    BAD_INPUT = "INVALID_ARGUMENT", ""
    MALFORMED_MESSAGE = "INVALID_ARGUMENT", "Check the client against docs/protocol.md."
    TOO_LARGE = "INVALID_ARGUMENT", "The limits are listed in docs/settings.md."
    UNSUPPORTED_VERSION = "FAILED_PRECONDITION", "Upgrade the older of the client and the services."
    NOT_LOGGED_IN = "UNAUTHENTICATED", "Run `veilml login NAME`."
    LOGIN_EXPIRED = "UNAUTHENTICATED", "Log in again with `veilml login NAME`."
    WRONG_PASSWORD = "UNAUTHENTICATED", "Check the name and the password."
    TOO_MANY_LOGINS = "RESOURCE_EXHAUSTED", "Wait, then try again."
    ACCOUNT_EXISTS = "ALREADY_EXISTS", "Choose another name, or run `veilml login NAME`."
    ACCOUNT_NOT_FOUND = "NOT_FOUND", "Check the name; its owner must run `veilml register` first."
    ACCOUNT_DISABLED = "PERMISSION_DENIED", "Ask the operator."
    SIGN_ON_FAILED = "UNAUTHENTICATED", "Start again with `veilml login --sso`."
    KEY_EXISTS = "ALREADY_EXISTS", "Choose another name, or run `veilml keys revoke NAME`."
    CREDENTIAL_NOT_FOUND = "NOT_FOUND", "`veilml keys` and `veilml logins` list yours."
    REGISTRATION_CLOSED = "PERMISSION_DENIED", "Ask the operator for an invitation."
    FORBIDDEN = "PERMISSION_DENIED", ""
    QUOTA_EXCEEDED = "RESOURCE_EXHAUSTED", "Delete what you no longer need, or ask the operator for more."
    MODEL_NOT_FOUND = "NOT_FOUND", "`veilml models` lists the catalogue."
    VERSION_CONFLICT = "ABORTED", "Another publish came first; publish again."
    BREAKING_CHANGE = "FAILED_PRECONDITION", "Publish under a new token, or pass breaking=True."
    NOT_GRANTED = "PERMISSION_DENIED", "Ask the owner to run `veilml grant`."
    GRANT_REVOKED = "PERMISSION_DENIED", "Ask the owner for a new grant."
    GRANT_EXPIRED = "PERMISSION_DENIED", "Ask the owner for a new grant."
    BUDGET_SPENT = "RESOURCE_EXHAUSTED", "Ask the owner for more rows with `veilml grant`."
    WRONG_TOKEN = "FAILED_PRECONDITION", "Ask the owner for this model's current token."
    DAMAGED_TOKEN = "INVALID_ARGUMENT", "Ask the owner for a new copy of the token."
    WEAK_KEY = "INVALID_ARGUMENT", "Use a Paillier modulus of 2048 bits or more."
    CIPHERTEXT_OUT_OF_RANGE = "INVALID_ARGUMENT", "Encrypt under the key that the message names."
    INVALID_POINT = "INVALID_ARGUMENT", "Send a point of Ed25519's prime-order group."
    KEY_LOST = "FAILED_PRECONDITION", "The operator must restore the key-holder's key file from a backup."
    SESSION_NOT_FOUND = "NOT_FOUND", "Open a new session."
    INCONSISTENT_OT = "INVALID_ARGUMENT", "The session has ended; open a new one."
    TABLE_KEY_RETIRED = "FAILED_PRECONDITION", "Fetch a new encrypted table, and try again."
    JOB_NOT_FOUND = "NOT_FOUND", "`veilml cluster list` shows your jobs."
    JOB_STATE = "FAILED_PRECONDITION", "`veilml cluster status` shows where the job stands."
    WRONG_RECEIPT = "FAILED_PRECONDITION", "Bring it from where you joined, with `veilml cluster receipt`."
    TERMS_DIFFER = "FAILED_PRECONDITION", "Propose the job again."
    ROWS_DIFFER = "FAILED_PRECONDITION", "Align the owners' rows by id, in one order, and join again."
    UNKNOWN_PEER = "FAILED_PRECONDITION", "Use two servers whose operators have peered them."
    BUSY = "RESOURCE_EXHAUSTED", "Try again shortly."
    STORAGE_FULL = "RESOURCE_EXHAUSTED", "The operator must free disk space."
    UNREACHABLE = "UNAVAILABLE", "Run `veilml doctor`, or start a local stack with `veilml up`."
    TIMED_OUT = "DEADLINE_EXCEEDED", "Try again, or run `veilml doctor`."
    INTERNAL = "INTERNAL", "The service's log says more."

    def __new__(cls, status: str, hint: str) -> "Reason":
        member = object.__new__(cls)
        member._value_ = len(cls.__members__)  # equal statuses and hints must not become aliases
        return member

    def __init__(self, status: str, hint: str) -> None:
        self.status = status
        self.hint = hint


class VeilError(Exception):
    """Any error that a user can cause or meet. Its text never holds a secret."""

    labels: Sequence[Any] = ()  # from `Classifier.predict`: those of the leading rows, which were charged

    def __init__(self, reason: Reason, message: str, hint: str | None = None) -> None:
        message, hint = redact(message), hint and redact(hint)
        super().__init__(reason, message, hint)
        self.reason = reason
        self.message = message
        self.hint = reason.hint if hint is None else hint

    def __str__(self) -> str:
        return f"{self.message} {self.hint}".strip()


class InputError(VeilError):
    """A bad file, row or value."""

    def __init__(self, message: str, hint: str | None = None, reason: Reason = Reason.BAD_INPUT) -> None:
        super().__init__(reason, message, hint)
        self.args = (*self.args[1:], reason)


def malformed(message: str) -> VeilError:
    return VeilError(Reason.MALFORMED_MESSAGE, message)
