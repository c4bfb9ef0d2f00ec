import json

from tests.deploy.tools import run

LIST_PACKAGES = """
import importlib.metadata, json
print(json.dumps([found.name.lower() for found in importlib.metadata.distributions()]))
"""
IMPORT_ALL = """
import importlib, pkgutil, veilml_services
needs_ray = (".spread.actor", ".spread.ray_driver")  # which only the other image has
for module in pkgutil.walk_packages(veilml_services.__path__, "veilml_services."):
    if not module.name.endswith(("__main__", ".env", *needs_ray)):
        importlib.import_module(module.name)
"""


def test_it_has_none_of_the_clients_packages(image):
    packages = set(json.loads(run(image.python, "-I", "-c", LIST_PACKAGES)))
    assert {"veilml", "grpcio"} <= packages
    assert not packages & {"flask", "matplotlib", "pandas", "pip", "pyarrow", "rich", "scikit-learn", "scipy"}


def test_every_module_of_the_services_imports(image):
    run(image.python, "-I", "-c", IMPORT_ALL)


def test_its_kernels_need_no_compiling_and_no_writable_root(image, tmp_path):
    environment = image.environment | {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_DEBUG_CACHE": "1"}
    log = run(image.python, "-I", "-c", "import veilml_core.ot.silent.kernels", env=environment)
    assert f"data loaded from '{tmp_path}" in log and "saved" not in log


def test_its_user_is_a_number_and_not_root(image):
    assert all(int(part) > 0 for part in image.user.split(":"))
