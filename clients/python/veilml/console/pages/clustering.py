"""Clustering jobs: the second login that they need, their list, and proposing one."""

from contextlib import ExitStack

from flask import Blueprint, abort, request

from veilml.client import Client, connect
from veilml.clustering.client import ClusterClient
from veilml.clustering.logins import second_login
from veilml.clustering.receipts import FORMAT as RECEIPT_FORMAT
from veilml.clustering.result import load_result
from veilml.clustering.wording import summary
from veilml.config import Target
from veilml.console import job_form
from veilml.console.context import BOTH, Page, go, hub, posted, resume, show, stack, tell, workspace
from veilml.console.forms import FieldError, Form, blame
from veilml.console.pages.logins import log_in, reach
from veilml.console.servers import answering
from veilml_core.errors import Reason, VeilError

pages = Blueprint("clustering", __name__)


def both_servers() -> ClusterClient:
    second = workspace().second or abort(go("clustering.second"))
    return ClusterClient(stack(), answering(second, "The second server"), receipts=hub().receipts.folder)


def _saved_login() -> Target:
    """The address never comes from the first server, which could name itself and get both shares."""
    space = workspace()
    hinted = [peer.address for peer in space.client.connection.describe().peers]
    try:
        return hub().demo_peer or second_login(Target(space.address, account=space.account), hinted=hinted)
    except VeilError:
        return Target(None)


@pages.route("/clustering", methods=BOTH)
def jobs() -> Page:
    space, (form, _) = workspace(), resume()
    if posted():
        with form.attempt():
            return _open_brought(form)
    peers = stack().connection.describe().peers
    if not (space.second or space.second_has_ended) and (saved := _saved_login()).credential:
        address = saved.required_address()
        if any(peer.address == address for peer in peers):
            space.second = connect(address, saved.ca_file, account=space.account, credential=saved.credential)
    return show("jobs", form, jobs=both_servers().jobs() if peers else [], peers=peers, summary=summary)


def _open_brought(form: Form) -> Page:
    """A saved result, or a receipt from another machine."""
    space = workspace()
    upload = space.uploads.take(form, "brought")
    with blame("brought"), upload.open() as file:
        if RECEIPT_FORMAT.encode() not in file.read(100):
            space.results[upload.id] = load_result(upload.path)
            return go("results.result", key=upload.id)
        receipt = hub().receipts.add(upload.path)
    tell(f"The receipt of {receipt.owner} is now kept on this machine.")
    return go("job.status", job_id=receipt.terms.id)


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
    client, (form, _) = both_servers(), resume(**job_form.blank(workspace().account))
    if posted():
        with form.attempt():
            method, arguments = job_form.method(form), job_form.arguments(form)
            try:
                job = client.propose(method, **arguments)
            except VeilError as error:
                with blame(
                    job_form.culprit(error, form),
                    Reason.BAD_INPUT,
                    Reason.ACCOUNT_NOT_FOUND,
                    Reason.TOO_LARGE,
                ):
                    raise
            return go("job.status", job_id=job.id)
    elif old := request.args.get("like"):
        job_form.copy_terms(form, client.status(old).terms)
    elif described := request.args.get("z_scores"):
        job_form.copy_columns(form, client.status(described).terms)
        form.values["z_scores"] = described
    descriptions = [
        (job.id, f"Job {job.id}: {', '.join(column.name for column in job.terms.columns)}"[:80])
        for job in client.jobs()
        if job.state == "done" and not job.terms.clusters_rows
    ]
    return show("propose", form, descriptions=descriptions)
