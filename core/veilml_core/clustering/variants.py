"""Which form of Lloyd's algorithm a setting asks for."""

from veilml_core.clustering.leaves import LeavesLloyd
from veilml_core.clustering.lloyd import Lloyd
from veilml_core.clustering.private import PrivateLloyd
from veilml_core.clustering.setting import Setting


def lloyd_for(setting: Setting) -> type[Lloyd]:
    if setting.privacy:
        return PrivateLloyd
    return LeavesLloyd if setting.merge_small else Lloyd
