"""One server's wall clock jumps, as when NTP corrects it or a virtual machine resumes."""

import time

from tests.clustering.jobs import assert_exact, finish, points, start
from tests.servers import eventually
from veilml.local.pair import LocalPair
from veilml_common.files import write_atomically
from veilml_protos.model_store_pb2 import DescribeRequest

STEP_SECONDS = 11 * 60
# Runs as the services start. They read the wall clock only through time.time.
SITE_CUSTOMIZE = """
import pathlib, time
real_time, offset = time.time, pathlib.Path(__file__).with_name("offset")
time.time = lambda: real_time() + int(offset.read_text())
"""


def test_a_forward_step_fails_no_job(tmp_path):
    write_atomically(offset := tmp_path / "offset", b"+0")
    (tmp_path / "sitecustomize.py").write_text(SITE_CUSTOMIZE)
    rows = points(200)
    with LocalPair() as pair:
        north, south = pair.stacks
        for process in north.processes.values():
            process.environment["PYTHONPATH"] = str(tmp_path)
        pair.start()
        alice = pair.register("alice")
        store = alice.clients[0].connection

        def is_ahead():
            return store.call(store.store.Describe, DescribeRequest()).time.seconds > time.time() + 600

        # The peer is away for a moment, so that no fresh contact can hide the step.
        south.processes["protocol-runner"].stop()
        job = start([alice], rows, 3, init=rows[:3])
        eventually(lambda: alice.status(job).state == "waiting_for_peer")
        write_atomically(offset, b"+%d" % STEP_SECONDS)
        eventually(is_ahead)
        time.sleep(3)  # three rounds of the store's upkeep
        south.processes["protocol-runner"].start()
        assert_exact(*finish([alice], job), rows, rows[:3])
