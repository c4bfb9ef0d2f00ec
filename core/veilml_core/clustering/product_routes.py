"""What each way of making a shard's products costs, and the choice between them from public sizes."""

import math

from veilml_core.clustering.lattice_products import LatticeProducts, dot_sizes, sum_sizes
from veilml_core.clustering.row_products import OtProducts, RowProducts
from veilml_core.clustering.setting import ProductRoute, Setting
from veilml_core.cost import Cost, Network
from veilml_core.ot.softspoken import SOFTSPOKEN
from veilml_core.products import Words
from veilml_core.ring import ring

# Rough seconds of both sides together.
_DIGIT_CALLS = 150e-6  # for each digit of the factors, whatever the sizes
_STREAM_WORD = 6e-9  # one word of one leaf's stream
_ENCRYPTED_COEFFICIENT = 90e-9
_DIGESTED_COEFFICIENT = 150e-9  # for each point or line of flags
_LIMB_PRODUCTS = 8e-9  # one value times one multiplier


def products_for(setting: Setting, columns: Words, passes: int, network: Network) -> RowProducts:
    """The quicker route for rows that will serve so many passes."""
    rows = columns.shape[1]
    costs = {
        ProductRoute.OT: ot_cost(setting, rows, passes),
        ProductRoute.LATTICE: lattice_cost(setting, rows, passes),
    }
    route = setting.products or min(costs, key=lambda route: network.seconds(costs[route]))
    return (LatticeProducts if route is ProductRoute.LATTICE else OtProducts)(setting, columns)


def ot_cost(setting: Setting, rows: int, passes: int) -> Cost:
    """Each side sends a correction for each digit of a point and each value, and a kept row for each flag."""
    points, factor_bits = setting.n_clusters - 1, setting.bits + 1
    shifts = [*range(0, factor_bits, int(math.log2(setting.base))), factor_bits]
    correction_bytes = sum(ring(max(1, setting.distance_width - 1 - shift)).size for shift in shifts)
    each_value = Cost(
        len(shifts) * setting.base * _STREAM_WORD, correction_bytes + ring(setting.sum_width).size
    )
    each_point = each_value * (setting.columns * rows) + SOFTSPOKEN.of(setting.columns * factor_bits + rows)
    return (Cost(len(shifts) * _DIGIT_CALLS) + each_point * (2 * points)) * passes


def lattice_cost(setting: Setting, rows: int, passes: int) -> Cost:
    """Each column is encrypted twice. In a pass, each point takes two digests, and two OTs a row."""
    total = Cost()
    for sizes in (dot_sizes(setting), sum_sizes(setting, rows)):
        parameters = sizes.parameters
        # Beside its batches, each has one more polynomial: b_0, or the digest.
        coefficients = (math.ceil(rows / parameters.degree) + 1) * parameters.degree
        total += Cost(_ENCRYPTED_COEFFICIENT, 2 * parameters.size) * (setting.columns * coefficients)
        digests = Cost(coefficients * _DIGESTED_COEFFICIENT, 2 * parameters.degree * sizes.digest_bits / 8)
        each_row = SOFTSPOKEN.each + Cost(setting.columns * _LIMB_PRODUCTS, ring(parameters.width).size)
        total += (digests + each_row * rows) * ((setting.n_clusters - 1) * passes)
    return total


def most_bytes_kept(setting: Setting, rows: int) -> int:
    """The memory that a shard's products take between passes. Only the lattice route keeps any."""
    both = dot_sizes(setting).parameters, sum_sizes(setting, rows).parameters
    parameters = max(both, key=lambda own: own.modulus_bits)
    coefficient = parameters.size + 1
    ciphertexts = 2 * setting.columns * (rows + parameters.degree) * coefficient
    spectra = 5 * (rows + 2 * parameters.degree) * coefficient  # of b_0 and s for each batch, and of a_0
    return ciphertexts + spectra
