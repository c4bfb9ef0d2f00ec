"""Which of the saved logins is that at a job's second server."""

import os
from collections.abc import Collection

from veilml import config
from veilml_core.errors import Reason, VeilError


def second_login(
    first: config.Target, peer: str | None = None, hinted: Collection[str] = ()
) -> config.Target:
    """The login at the address `peer`, or else at the only other server where the account has one.

    Of several, it takes the one among the `hinted` addresses. A server's word can only choose among the
    user's own logins: were it free to name the second server, it could name itself and get both shares.
    """
    name = first.account or "NAME"
    if peer is None:
        saved = config.load().servers
        others = [at for at, server in saved.items() if at != first.address and name in server.credentials]
        if len(others) > 1 and len(others := [at for at in others if at in hinted]) != 1:
            hint = "Name the second with --peer HOST:PORT."
            raise VeilError(Reason.UNKNOWN_PEER, "You are logged in at more than two servers.", hint)
        peer = others[0] if others else None
    second = config.resolve(peer, None, first.account) if peer else config.Target(None)
    if peer and (key := os.environ.get("VEILML_PEER_CREDENTIAL")):
        ca_file = os.environ.get("VEILML_PEER_CA_FILE") or second.ca_file
        return config.Target(second.address, ca_file, credential=key)
    if first.account is None:
        hint = "Give --peer HOST:PORT, and set VEILML_PEER_CREDENTIAL to a key made at that server."
        raise VeilError(
            Reason.NOT_LOGGED_IN, "An API key holds at one server, and clustering takes two.", hint
        )
    if second.credential is None:
        where = second.address or "a second server"
        hint = (
            f"Run `veilml register {name} --server {second.address or 'HOST:PORT'} --ca-file FILE` "
            "(or `veilml login`), with a password that you use nowhere else."
        )
        raise VeilError(
            Reason.NOT_LOGGED_IN, f"Clustering takes two servers; you have no login at {where}.", hint
        )
    return second
