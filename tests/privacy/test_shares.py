"""One share for each user: who gets which, and that it is fetched and decrypted once."""

import stat
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from benchmarks.load.workload import workload
from tests.privacy.protocol import NAME, PASSWORD, Published, RawSession
from tests.privacy.test_privacy import unrelated
from tests.services.wire import SMALL, Caller, refused, token_key
from veilml import session
from veilml.shares import KEPT_VERSIONS, Share, ShareFolder
from veilml.token import Token
from veilml_core.errors import Reason
from veilml_core.ring import ring
from veilml_core.shape import Shape


@pytest.fixture
def decryptions(monkeypatch):
    calls, open_table = [], session.open_table
    monkeypatch.setattr(session, "open_table", lambda *parts: calls.append(1) or open_table(*parts))
    return calls


def test_a_share_belongs_to_one_account_and_one_version(published):
    client, width = published.user(), published.model.schema.shape.width
    own = RawSession(published, client).table
    client.login(client.account, PASSWORD)
    assert (RawSession(published, client).table == own).all()
    assert unrelated(RawSession(published, published.user()).table, own, width)
    published.owner.publish(published.model, NAME, token=published.token)
    assert unrelated(RawSession(published, client).table, own, width)


def test_a_stolen_seed_published_again_gives_the_user_another_mask(two_runners):
    """Or the thief's own model would have the victim's M1, which it could read on a budget of its own."""
    owner, thief = Caller.register(two_runners), Caller.register(two_runners)
    upload = owner.seal()
    for publisher in (owner, thief):
        publisher.Publish(upload.requests())
    owner.GrantAccess(name="model", user=thief.name, rows=1)
    (victims, _), (own, _) = thief.reblind(owner), thief.reblind(thief)
    assert victims.seed != own.seed
    assert victims.share_id not in victims.seed


def test_all_threads_and_later_sessions_use_one_decryption(published, decryptions):
    classifier = published.user().classifier(published.token)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda start: published.check(classifier, start), range(8)))
    classifier.close()
    published.check(classifier)
    assert classifier.traffic.sessions > 1
    assert len(decryptions) == 1


def test_a_kept_share_is_not_downloaded_again_and_is_no_way_past_a_revocation(stack, tmp_path, decryptions):
    work = workload(classes=5, features=8, values=100)
    published = Published(stack, work.model)
    client = published.user()

    def received():
        with client.classifier(published.token, cache=tmp_path) as classifier:
            assert classifier.version == 1
            opening = classifier.traffic.bytes_received
            assert (classifier.predict(work.rows[:2]) == work.labels[:2]).all()
        return opening

    assert received() > 3 * received()
    assert len(decryptions) == 1
    (path,) = tmp_path.glob("*/*")
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert b"value-" not in path.read_bytes()

    path.write_bytes(path.read_bytes()[:-1])
    assert received() > 3 * received()
    assert len(decryptions) == 2
    published.owner.revoke(NAME, client.account)
    with refused(Reason.GRANT_REVOKED):
        received()


@pytest.mark.parametrize("width", [24, 64, 128])
def test_a_share_on_disk_opens_only_with_its_token(tmp_path, width):
    shape, token = Shape(3, width, (2000,)), Token("alice", "model", token_key())
    table = ring(width).from_ints(np.arange(shape.lines * 2).reshape(-1, 2).astype(object))
    folder, ids = ShareFolder(tmp_path, token, "bob"), [bytes([number]) * 16 for number in range(6)]
    for share_id in ids:
        folder.save(Share(share_id, 1, shape, b"{}", table))
    assert len(folder.ids()) == KEPT_VERSIONS
    kept = folder.ids()[0]
    assert (folder.load(kept, 1, shape).table == table).all()
    assert folder.load(kept, 2, shape) is folder.load(kept, 1, SMALL) is None
    assert ShareFolder(tmp_path, token, "carol").ids() == []

    (home,) = tmp_path.iterdir()
    stranger = ShareFolder(tmp_path, Token("alice", "model", token_key(1)), "bob")
    stranger._folder = home
    assert kept in stranger.ids()
    assert stranger.load(kept, 1, shape) is None
