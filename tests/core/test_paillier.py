import pytest
from gmpy2 import mpz
from hypothesis import given, settings
from hypothesis import strategies as st
from phe import paillier

from veilml_core.errors import Reason, VeilError
from veilml_core.paillier import PrivateKey, PublicKey

plaintexts = st.integers(0, 2**2047 - 1)


def python_paillier(key):
    public = paillier.PaillierPublicKey(key.public.n)
    return public, paillier.PaillierPrivateKey(public, *key.primes)


@settings(max_examples=8)
@given(plaintexts)
def test_python_paillier_decrypts_ours(holder_key, token_key, value):
    for key in (holder_key, token_key):
        _, theirs = python_paillier(key)
        assert theirs.raw_decrypt(int(key.encrypt([value])[0])) == value
        assert theirs.raw_decrypt(int(key.public.encrypt(value))) == value


@settings(max_examples=8)
@given(plaintexts)
def test_we_decrypt_python_pailliers(holder_key, value):
    public, _ = python_paillier(holder_key)
    assert holder_key.decrypt([mpz(public.raw_encrypt(value))]) == [value]


@given(plaintexts, plaintexts)
def test_a_fast_key_decrypts_sums(token_key, left, right):
    total = token_key.public.add(token_key.encrypt([left])[0], right)
    assert token_key.decrypt([total]) == [(left + right) % token_key.public.n]


def test_encryption_is_randomised_modulo_both_primes(holder_key, token_key):
    for key in (holder_key, token_key):
        first, second = key.encrypt([7, 7])
        assert all((first - second) % prime for prime in key.primes)


def test_default_modulus_has_3072_bits():
    assert PrivateKey.generate(fast=True).public.n.bit_length() == 3072


def test_weak_keys_are_refused(holder_key):
    p, _ = holder_key.primes
    for modulus in (p, holder_key.public.n * 3, holder_key.public.n + 1, holder_key.public.n**2, 0):
        with pytest.raises(VeilError) as caught:
            PublicKey(modulus)
        assert caught.value.reason is Reason.WEAK_KEY
    with pytest.raises(VeilError):
        PrivateKey.generate(1024)


def test_ciphertexts_out_of_range_are_refused(holder_key):
    key = holder_key.public
    for data in (bytes(512), (key.n**2).to_bytes(512, "big"), b"\1" * 511):
        with pytest.raises(VeilError) as caught:
            key.parse_ciphertexts(data)
        assert caught.value.reason is Reason.CIPHERTEXT_OUT_OF_RANGE


def test_secret_leaves_only_by_export(token_key):
    assert PrivateKey.import_secret(token_key.export_secret()) == token_key
    assert repr(token_key) == f"PrivateKey(public=PublicKey({token_key.public.key_id}))"
