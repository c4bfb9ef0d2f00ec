import json
import stat

import pytest

from tests.servers import eventually
from tests.services.wire import Caller, key_holder, refused, service_command
from veilml_core.errors import Reason, VeilError
from veilml_services.key_holder.keyset import Keyset


def test_rotation_and_the_loss_of_a_key(own_cloud):
    stack = own_cloud()
    holder, owner = stack.processes["key-holder"], Caller.register(stack)
    old_table, old_id = owner.publish("old"), owner.Describe().key.id
    late, old_file = owner.seal("late"), stack.key_file.read_bytes()
    sealing_key = key_holder(stack).sealing_key()

    assert service_command("rotate-key", process=holder).returncode == 0
    assert stat.S_IMODE(stack.key_file.stat().st_mode) == 0o600
    eventually(lambda: owner.Describe().key.id != old_id)
    new_table, new_id = owner.publish("new"), owner.Describe().key.id
    owner.Publish(late.requests())
    for name, table in [("old", old_table), ("new", new_table), ("late", late.table)]:
        assert (owner.table(owner, name) == table).all()
    assert key_holder(stack).sealing_key() == sealing_key

    holder.stop()
    stack.key_file.unlink()
    holder.start()
    for attempt in (lambda: owner.table(owner, "old"), lambda: owner.publish("newer")):
        with refused(Reason.KEY_LOST):
            attempt()
    assert new_id in holder.readiness()[1][0]
    assert "veilml_missing_keys 2.0" in holder.metrics()
    assert service_command("rotate-key", process=holder).returncode == 1
    assert not stack.key_file.exists()

    stack.key_file.write_bytes(old_file)  # a backup from before the rotation
    eventually(lambda: "veilml_missing_keys 1.0" in holder.metrics())
    assert (owner.table(owner, "old") == old_table).all()
    for attempt in (lambda: owner.table(owner, "new"), lambda: owner.publish("newer")):
        with refused(Reason.KEY_LOST):
            attempt()

    assert service_command("rotate-key", "--abandon", new_id, "--sealing", process=holder).returncode == 0
    eventually(lambda: owner.PreparePublish(name="new"), ignoring=VeilError)
    table = owner.publish("new")
    assert (owner.table(owner, "new") == table).all()
    assert key_holder(stack).sealing_key() != sealing_key


def test_a_sealed_seed_copied_into_another_model_opens_nothing(owner, user):
    upload = owner.seal()
    owner.Publish(upload.requests())
    user.Publish(upload.requests())
    assert (user.table(user) == upload.table).mean() < 0.01


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda fields: {"version": 2}, Reason.UNSUPPORTED_VERSION),
        (lambda fields: {"keys": []}, Reason.KEY_LOST),
        (lambda fields: {"keys": [fields["keys"][0] | {"id": "0"}]}, Reason.KEY_LOST),
        (lambda fields: {"keys": [fields["keys"][0] | {"p": fields["keys"][0]["p"][:-1]}]}, Reason.KEY_LOST),
        (lambda fields: {"sealing_key": "00"}, Reason.KEY_LOST),
    ],
)
def test_a_damaged_or_newer_key_file_is_refused(sqlite_cloud, change, reason):
    fields = json.loads(sqlite_cloud.key_file.read_bytes())
    with refused(reason):
        Keyset.parse(json.dumps(fields | change(fields)).encode())
