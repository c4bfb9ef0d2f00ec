from veilml_protos import key_holder_pb2
from veilml_protos.store_internal_pb2_grpc import StoreInternalServiceStub
from veilml_services.common.roles import KEY_HOLDER, STORE
from veilml_services.common.server import Service
from veilml_services.key_holder.keyring import Keyring
from veilml_services.key_holder.servicer import KeyHolder
from veilml_services.settings import KeyHolderSettings


def run() -> None:
    settings = KeyHolderSettings.load()
    service = Service(KEY_HOLDER, settings)
    store = StoreInternalServiceStub(service.identity.channel(settings.store_address, STORE))
    keyring = Keyring(settings.key_file, store)
    service.watch("keys", keyring.refresh)
    listener = service.listen(settings.listen, max_message=64 << 10, client_ca=service.identity.ca)
    listener.add(KeyHolder(keyring, store), key_holder_pb2.DESCRIPTOR)
    service.run()
