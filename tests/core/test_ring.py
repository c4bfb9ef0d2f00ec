import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from veilml_core.ring import ring

edges = st.sampled_from([0, 1, 2**32 - 1, 2**64 - 1, 2**64, 2**128 - 1])
numbers = st.lists(edges | st.integers(0, 2**128 - 1), min_size=6, max_size=6)


@settings(max_examples=300)
@given(st.integers(8, 128), numbers, numbers, st.integers(0, 31), st.integers(0, 127))
def test_rings_agree_with_python_integers(width, left, right, shift, start):
    integers, modulus = ring(width), 1 << width
    x, y = np.array(left, object) % modulus, np.array(right, object) % modulus
    a, b = integers.from_ints(x), integers.from_ints(y)
    flags = np.array([0, 1] * 3, np.uint8)
    for ours, expected in [
        (integers.add(a, b), x + y),
        (integers.subtract(a, b), x - y),
        (integers.negate(a), -x),
        (integers.keep(a, flags), x * flags),
        (integers.sum(a.reshape(3, 2), 0), x.reshape(3, 2).sum(0)),
        (integers.shift_left(a, np.array([shift])), x << shift),
        (integers.from_bits(integers.to_bits(a)), x),
        (integers.unpack(integers.pack(a), a.shape), x),
    ]:
        assert list(integers.to_ints(ours)) == list(expected % modulus)
    start %= width
    assert list(integers.digit(a, start, 6)) == list(x >> start & 63)
    assert len(integers.pack(a)) == 6 * ((width + 7) // 8)
