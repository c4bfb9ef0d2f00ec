import subprocess
import sys
from pathlib import Path

import psutil

from tests.servers import eventually
from tests.services.wire import Caller, refused
from veilml.local.stack import LocalStack, local_stack
from veilml_core.errors import Reason


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_kept_stack_comes_back_at_the_same_address(tmp_path):
    with local_stack(tmp_path / "my state?", redis=False) as stack:
        assert "memory" in stack.notes[0]
        address, owner = stack.address, Caller.register(stack)
        table = owner.publish()
        with refused(Reason.BAD_INPUT):
            local_stack(stack.state_dir)
    assert stack.database_file.exists()
    with local_stack(stack.state_dir, runners=2) as stack:
        assert (stack.address, stack.notes) == (address, [])
        assert (owner.table(owner) == table).all()
        for process in stack.processes.values():
            listening = [
                c.laddr.ip for c in psutil.Process(process.pid).net_connections() if c.status == "LISTEN"
            ]
            assert {ip.removeprefix("::ffff:") for ip in listening} == {"127.0.0.1"}
        assert "sqlalchemy" not in str(psutil.Process(stack.processes["protocol-runner"].pid).memory_maps())
    assert not any(process.running for process in stack.processes.values())


def test_a_failed_start_shows_the_log_and_leaves_nothing():
    stack = LocalStack(settings={"quota_bytes": "plenty"})
    with refused(Reason.UNREACHABLE) as caught:
        stack.start()
    assert "VEILML_QUOTA_BYTES is not valid" in caught.value.message
    assert not any(process.running for process in stack.processes.values())
    assert not stack.state_dir.exists()


def test_a_killed_parent_leaves_no_orphan():
    script = "import veilml; stack = veilml.local_stack(); print(stack.state_dir, flush=True); stack.wait()"
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as parent:
        state_dir = Path(parent.stdout.readline().strip())
        children = psutil.Process(parent.pid).children(recursive=True)
        parent.kill()
    assert len(children) >= 4
    eventually(lambda: not any(map(alive, children)))
    assert not state_dir.exists()
