import resource
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest

from tests.servers import eventually
from tests.services.wire import Caller, refused, runner_access, token_key
from veilml_common.transport.channels import MAX_SCHEMA_BYTES
from veilml_core.errors import Reason, VeilError
from veilml_core.shape import MAX_TABLE_BITS
from veilml_protos import model_store_pb2 as pb
from veilml_services.store import blobs
from veilml_services.store.database import Database
from veilml_services.store.disk import RESERVED_BYTES

SIZE = 512  # of a ciphertext


def start_and_pause(owner, requests):
    """Send these parts, and keep the stream open until the call ends."""
    ended = threading.Event()

    def parts():
        yield from requests
        ended.wait(60)

    call = owner.stub.Publish.future(parts(), **owner.options)
    call.add_done_callback(lambda _: ended.set())
    return call


def test_an_upload_cut_off_anywhere_leaves_the_earlier_version(owner):
    table = owner.publish()
    stored = owner.GetAccount().stored_bytes
    requests = list(owner.filler("model", 100_000).requests())
    for cut in range(len(requests)):
        with refused(Reason.MALFORMED_MESSAGE):
            owner.Publish(requests[:cut])
    for cut in range(1, len(requests) + 1):
        call = start_and_pause(owner, requests[:cut])
        eventually(lambda: owner.GetAccount().stored_bytes > stored)
        assert owner.GetModel(name="model").model.version == 1
        if cut < len(requests):
            call.cancel()
            eventually(lambda: owner.GetAccount().stored_bytes == stored)
            assert (owner.table(owner) == table).all()
    call.cancel()


def test_chunks_may_be_cut_anywhere_between_ciphertexts(owner):
    upload = owner.seal()
    whole = b"".join(upload.chunks)
    upload.chunks = [whole[:SIZE], whole[SIZE : 4 * SIZE], whole[4 * SIZE :]]
    owner.Publish(upload.requests())
    assert (owner.table(owner) == upload.table).all()


def test_bad_uploads_each_get_their_reason(owner):
    good = owner.seal()
    body = b"".join(good.chunks)
    shape = {"classes": 1000, "width": 128, "choices": [1 << 30]}
    for reason, fields, chunks in [
        (Reason.CIPHERTEXT_OUT_OF_RANGE, {}, [b"\xff" * SIZE + body[SIZE:]]),
        (Reason.CIPHERTEXT_OUT_OF_RANGE, {}, [body[:-SIZE] + bytes(SIZE)]),
        (Reason.CIPHERTEXT_OUT_OF_RANGE, {}, [body[:-1], body[-1:]]),
        (Reason.CIPHERTEXT_OUT_OF_RANGE, {"sealed_seed": b"\xff" * 768}, [body]),
        (Reason.MALFORMED_MESSAGE, {}, [body, body[:SIZE]]),
        (Reason.MALFORMED_MESSAGE, {}, [b"", body]),
        (Reason.MALFORMED_MESSAGE, {"sealed_seed": b""}, [body]),
        (Reason.MALFORMED_MESSAGE, {"holder_key_id": "abc"}, [body]),
        (Reason.MALFORMED_MESSAGE, {"name": "Model"}, [body]),
        (Reason.MALFORMED_MESSAGE, {"shape": {}}, [body]),
        (Reason.WEAK_KEY, {"owner_key": token_key().public.to_bytes()[:128]}, [body]),
        (Reason.WEAK_KEY, {"owner_key": b"\xfe" * 256}, [body]),
        (Reason.VERSION_CONFLICT, {"version": 2}, [body]),
        (Reason.TOO_LARGE, {"shape": shape}, [body]),
        (Reason.TOO_LARGE, {"schema": bytes(MAX_SCHEMA_BYTES + 1)}, [body]),
        (Reason.TOO_LARGE, {"listing": {"columns": ["x" * (14 << 20)]}}, [body]),
        (Reason.UNSUPPORTED_VERSION, {"schema": b'{"columns": ["left unsealed"]}'}, [body]),
        (Reason.TOO_LARGE, {"description": "x" * 2001}, [body]),
        (Reason.BAD_INPUT, {"description": "\0"}, [body]),
    ]:
        header = {field.name: value for field, value in good.header.ListFields()} | fields
        with refused(reason):
            owner.Publish(
                [pb.PublishRequest(header=header), *(pb.PublishRequest(ciphertexts=c) for c in chunks)]
            )
    with refused(Reason.MALFORMED_MESSAGE):
        owner.Publish(reversed(list(good.requests())))
    account = owner.GetAccount()
    assert (account.versions, account.stored_bytes) == (0, 0)


def test_of_rival_uploads_one_wins_and_may_be_repeated(owner):
    def attempt(upload):
        try:
            return owner.Publish(upload.requests()).model.version
        except VeilError as error:
            return error.reason

    uploads = [owner.seal() for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(attempt, uploads))
    assert (results.count(1), results.count(Reason.VERSION_CONFLICT)) == (1, 3)
    assert list(map(attempt, uploads)) == results
    assert (owner.table(owner) == uploads[0].table).all()
    assert owner.GetAccount().stored_bytes == owner.GetModel(name="model").model.size_bytes


def test_the_largest_model_is_stored_in_little_memory(cloud, owner):
    store = psutil.Process(cloud.processes["model-store"].pid)
    upload, before, peak = owner.filler("large", MAX_TABLE_BITS // 128), store.memory_info().rss, []
    size = owner.Publish(
        peak.append(store.memory_info().rss) or part for part in upload.requests()
    ).model.size_bytes
    assert size > 128 << 20
    assert max(peak) - before < size / 2
    assert owner.DeleteModel(name="large").versions == [1]


def test_a_model_too_large_for_the_key_holders_cache_is_served(owner):
    upload = owner.filler("model", 100_000)
    upload.header.schema = upload.header.schema.ljust(MAX_SCHEMA_BYTES)
    owner.Publish(upload.requests())
    for _ in range(2):
        header, chunks = owner.reblind(owner)
        assert len(header.schema) == MAX_SCHEMA_BYTES
        assert sum(map(len, chunks)) == sum(map(len, upload.chunks))


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_full_disk_and_a_crash_leave_the_earlier_version(own_cloud, monkeypatch):
    stack = own_cloud()
    store, owner = stack.processes["model-store"], Caller.register(stack)
    table, upload = owner.publish(), owner.filler("model", 200_000)

    limits = resource.prlimit(store.pid, resource.RLIMIT_FSIZE, (2 << 20, resource.RLIM_INFINITY))
    with refused(Reason.STORAGE_FULL):
        owner.Publish(upload.requests())
    assert (owner.table(owner) == table).all()
    access, model = runner_access(stack), owner.model_id(owner)
    for _ in range(600):  # far more than fits in the space that is left, unless it is reused
        access.charge(owner.secret, model, 300)
    resource.prlimit(store.pid, resource.RLIMIT_FSIZE, limits)

    def chunks():
        with closing(sqlite3.connect(stack.database_file)) as connection:
            return connection.execute("SELECT count(*) FROM chunks").fetchone()[0]

    before = chunks()
    call = start_and_pause(owner, list(upload.requests())[:-1])
    eventually(lambda: chunks() > before + 10)
    store.kill()
    assert call.exception()
    store.start()
    assert (eventually(lambda: [owner.table(owner)], ignoring=VeilError)[0] == table).all()

    later = blobs.time.time() + blobs.UNFINISHED_SECONDS
    with monkeypatch.context() as patch, closing(Database(f"sqlite:///{stack.database_file}")) as database:
        patch.setattr(blobs.time, "time", lambda: later)
        blobs.sweep(database)
    assert chunks() == 1
    assert owner.Publish(upload.requests()).model.version == 2


def test_uploads_leave_the_last_of_the_disk_to_budgets(tmp_path, monkeypatch):
    disk = SimpleNamespace(total=1 << 40, free=RESERVED_BYTES + 1000)
    monkeypatch.setattr("shutil.disk_usage", lambda _: disk)
    with closing(Database(f"sqlite:///{tmp_path}/store.db")) as database:
        database.make_room(1000)
        with refused(Reason.STORAGE_FULL):
            database.make_room(1001)


def test_one_owners_stalled_uploads_leave_room_for_others(sqlite_cloud):
    hog, other = Caller.register(sqlite_cloud), Caller.register(sqlite_cloud)
    calls = [start_and_pause(hog, []) for _ in range(70)]
    eventually(lambda: sum(call.done() for call in calls) == 70 - 16)
    other.publish()
    assert sum(call.cancel() for call in calls) == 16


def test_quotas_and_stalled_uploads(own_cloud):
    owner = Caller.register(own_cloud(quota_versions=2, quota_bytes=1_000_000, stall_seconds=1))
    with refused(Reason.QUOTA_EXCEEDED):
        owner.Publish(owner.filler("a", 50_000).requests())

    stalled = start_and_pause(owner, list(owner.filler("a", 25_000).requests())[:1])
    assert stalled.code().name == "CANCELLED"
    eventually(lambda: owner.GetAccount().stored_bytes == 0)

    owner.publish("a")
    late = owner.seal("b")
    owner.publish("a")
    with refused(Reason.QUOTA_EXCEEDED):
        owner.Publish(late.requests())
    owner.DeleteModel(name="a", version=1)
    assert owner.Publish(late.requests()).model.version == 1
