"""Clustering jobs: the second login that they need, their list, and proposing one."""

from contextlib import ExitStack

from flask import Blueprint, abort

from veilml.client import Client, connect
from veilml.clustering.client import DEFAULT_DAYS, ClusterClient
from veilml.clustering.logins import second_login
from veilml.clustering.methods import KMeans
from veilml.clustering.proposal import Owners
from veilml.config import Target
from veilml.console.context import BOTH, Page, go, hub, posted, resume, show, stack, workspace
from veilml.console.forms import FieldError, Form, blame, typed_number
from veilml.console.pages.logins import log_in, reach
from veilml.console.servers import answering
from veilml_core.errors import Reason, VeilError

pages = Blueprint("clustering", __name__)

_COUNTS = ("n_clusters", "min_cluster_size", "max_iter", "n_init")
_FIELDS_BY_WORD = {
    "owner": "owners",
    "account": "owners",
    "bound": "ranges",
    "column": "ranges",
    "days": "days",
    "cluster size": "min_cluster_size",
    "clusters": "n_clusters",
    "iterations": "max_iter",
    "runs": "n_init",
    "tol ": "tol",
    "bits": "bits",
}


def both_servers() -> ClusterClient:
    second = workspace().second or abort(go("clustering.second"))
    return ClusterClient(stack(), answering(second, "The second server"))


def _saved_login() -> Target:
    """The address never comes from the first server, which could name itself and get both shares."""
    space = workspace()
    hinted = [peer.address for peer in space.client.connection.describe().peers]
    try:
        return hub().demo_peer or second_login(Target(space.address, account=space.account), hinted=hinted)
    except VeilError:
        return Target(None)


@pages.get("/clustering")
def jobs() -> Page:
    space = workspace()
    peers = stack().connection.describe().peers
    if not (space.second or space.second_has_ended) and (saved := _saved_login()).credential:
        address = saved.required_address()
        if any(peer.address == address for peer in peers):
            space.second = connect(address, saved.ca_file, account=space.account, credential=saved.credential)
    return show("jobs", jobs=both_servers().jobs() if peers else [], peers=peers)


@pages.route("/clustering/login", methods=BOTH)
def second() -> Page:
    space = workspace()
    peers = stack().connection.describe().peers
    if not peers:
        return go(".jobs")
    saved = _saved_login()
    form, _ = resume(address=saved.address or "", ca_file=saved.ca_file or "")
    if posted():
        form.values["name"] = space.account
        with form.attempt(), ExitStack() as on_failure:
            if not form.text("sign_on") and space.is_password(form.values.get("password", "")):
                problem = "That is your password at the first server, so it was not sent."
                raise FieldError("password", problem, "With one password, either server could act as you.")
            client = on_failure.enter_context(reach(form))
            _check_is_peer(client)
            page = log_in(client, form, new=bool(form.text("new") or form.text("repeated")), second_of=space)
            on_failure.pop_all()
            return page
    return show("second_login", form, peers=peers)


def _check_is_peer(second: Client) -> None:
    """Before any password goes there. Names are compared, since one server can have several addresses."""
    first = workspace().client.connection.describe()
    with blame("address", Reason.UNREACHABLE):
        name = second.connection.describe().name
    if name == first.name:
        raise FieldError("address", "That is the first server again.", "Enter the address of its peer.")
    if name not in [peer.name for peer in first.peers]:
        raise FieldError("address", f"The server there, {name}, is no peer of this stack.")


@pages.route("/clustering/propose", methods=BOTH)
def propose() -> Page:
    client, usual = both_servers(), KMeans(3, min_cluster_size=5, max_iter=300, n_init=1)
    defaults = {name: str(getattr(usual, name)) for name in _COUNTS}
    form, _ = resume(**defaults, tol=f"{usual.tol:g}", days=str(DEFAULT_DAYS), owners=f"{client.account}\n")
    if posted():
        with form.attempt():
            if not (bounds := form.ranges()):
                raise FieldError("ranges", "Name at least one column, with its bounds.")
            if (tol := typed_number(form.text("tol"))) is None:
                raise FieldError("tol", "Enter a number, such as 0 or 0.0001.")
            clusters, least, iterations, runs = map(form.whole, _COUNTS)
            model = KMeans(
                clusters,
                min_cluster_size=least,
                max_iter=iterations,
                n_init=runs,
                tol=tol,
                bits=form.whole("bits") if form.text("bits") else None,
                standardize=bool(form.text("standardize")),
            )
            try:
                job = client.propose(model, bounds, _owners(form), days=form.whole("days"))
            except VeilError as error:
                with blame(_culprit(error), Reason.BAD_INPUT, Reason.ACCOUNT_NOT_FOUND, Reason.TOO_LARGE):
                    raise
            return go("job.status", job_id=job.id)
    return show("propose", form)


def _owners(form: Form) -> Owners:
    """Names; or lines like "alice: age, income" where the owners hold different columns."""
    text = form.required("owners", "the owners' account names")
    if ":" not in text:
        return text.replace(",", " ").split()
    held: dict[str, list[str]] = {}
    for owner, _, names in (line.partition(":") for line in text.splitlines() if line.strip()):
        held.setdefault(owner.strip(), []).extend(filter(None, map(str.strip, names.split(","))))
    return held


def _culprit(error: VeilError) -> str:
    """The field that a refusal of the terms speaks of, if any."""
    return next((field for word, field in _FIELDS_BY_WORD.items() if word in error.message.lower()), "")
