#!/usr/bin/env python3
"""Prints the test vectors of docs/onion-protocol.md, computed from that page's formulas.

It shares no code and no ML-KEM or Ed25519 library with pqntor, whose tests must reproduce what it
prints. It is not constant-time, and is no use for real keys. It needs cryptography, kyber-py and
PyNaCl.
"""

import base64
import hashlib
import hmac
import json
from collections.abc import Mapping
from dataclasses import dataclass

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand
from kyber_py.ml_kem import ML_KEM_768
from nacl import bindings as sodium

Section = Mapping[str, bytes | str | int]

ORDER = 2**252 + 27742317777372353535851937790883648493
FIELD = 2**255 - 19
BASE_POINT = (
    b"(15112221349535400772501151409588531511454012693041857206046113283949847762202, "
    b"46316835694926478169428394003475163141307993866256225615783033603165251855960)"
)
PROTOID = b"tor-hs-ntor-curve25519-sha3-256-1"
PERIOD, MINUTES, REVISION = 20_000, 1_440, 7
NOW = PERIOD * MINUTES * 60 + 13 * 3_600


def arbitrary(name: str, length: int = 32) -> bytes:
    """Stands in for a random choice."""
    return hashlib.shake_256(name.encode()).digest(length)


def sha256(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def sha512(data: bytes) -> bytes:
    return hashlib.sha512(data).digest()


def sha3(data: bytes) -> bytes:
    return hashlib.sha3_256(data).digest()


def mac(key: bytes, data: bytes) -> bytes:
    return sha3(len(key).to_bytes(8) + key + data)


def kdf(data: bytes, length: int) -> bytes:
    return hashlib.shake_256(data).digest(length)


def extract(salt: bytes, secret: bytes) -> bytes:
    return hmac.digest(salt, secret, "sha256")


def expand(key: bytes, label: bytes, length: int) -> bytes:
    return bytes(HKDFExpand(SHA256(), length, label).derive(key))


def ctr(key: bytes, iv: bytes, data: bytes) -> bytes:
    return bytes(Cipher(algorithms.AES(key), modes.CTR(iv)).encryptor().update(data))


def number(data: bytes) -> int:
    return int.from_bytes(data, "little")


def scalar(value: int) -> bytes:
    return (value % ORDER).to_bytes(32, "little")


def times_g(value: int) -> bytes:
    return bytes(sodium.crypto_scalarmult_ed25519_base_noclamp(scalar(value)))


def clamped(data: bytes) -> int:
    return number(data[:32]) & (2**254 - 8) | 2**254


def dh(secret: bytes, public: bytes = (9).to_bytes(32, "little")) -> bytes:
    return bytes(sodium.crypto_scalarmult(secret, public))


def b64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def pem(label: str, data: bytes) -> str:
    lines = "".join(b64(data[at : at + 48]) + "\n" for at in range(0, len(data), 48))
    return f"-----BEGIN {label}-----\n{lines}-----END {label}-----\n"


@dataclass
class Signer:
    """An Ed25519 key in its expanded form, since a blinded key has no other."""

    secret: int
    nonce_key: bytes

    @staticmethod
    def from_seed(seed: bytes) -> "Signer":
        return Signer(clamped(sha512(seed)), sha512(seed)[32:])

    def public(self) -> bytes:
        return times_g(self.secret)

    def sign(self, message: bytes) -> bytes:
        nonce = number(sha512(self.nonce_key + message))
        challenge = number(sha512(times_g(nonce) + self.public() + message))
        return times_g(nonce) + scalar(nonce + challenge * self.secret)

    def certify(self, kind: int, subject: bytes) -> str:
        hours = (NOW // 3_600 + 54).to_bytes(4)
        body = bytes([1, kind]) + hours + b"\1" + subject + b"\1\0\x20\4\0" + self.public()
        return pem("ED25519 CERT", body + self.sign(body))


def tweak(base: bytes, key: bytes) -> int:
    return number(sha512(b"pqntor-1 onion address" + base + key))


class Service:
    """Steps K1 to K3, with the keys of one period and of one introduction point."""

    def __init__(self, seed: bytes) -> None:
        self.seed, self.m = seed, extract(b"pqntor-1 onion service", seed)
        self.key, self.secret_key = ML_KEM_768.key_derive(expand(self.m, b"ML-KEM-768", 64))
        self.p = number(expand(self.m, b"base", 64))
        self.base = times_g(self.p)
        self.a = self.p + tweak(self.base, self.key)
        self.address = times_g(self.a)

        period = b"key-blind" + PERIOD.to_bytes(8) + MINUTES.to_bytes(8)
        factor = sha3(b"Derive temporary signing key\0" + self.address + BASE_POINT + period)
        nonce_key = sha512(b"Derive temporary signing key hash input" + seed)[:32]
        self.blinded = Signer(self.a * clamped(factor), nonce_key)
        credential = sha3(b"credential" + self.address)
        self.subcredential = sha3(b"subcredential" + credential + self.blinded.public())

        self.auth_seed, self.b = arbitrary("auth_seed"), arbitrary("b")
        self.auth = Signer.from_seed(self.auth_seed)


def links(name: str, host: int) -> bytes:
    """A relay's IPv4 address and two identities."""
    address = bytes([0, 6, 192, 0, 2, host]) + (9001).to_bytes(2)
    return b"\3" + address + b"\2\x14" + arbitrary(name, 20) + b"\3\x20" + arbitrary(name + " id")


def keys(service: Service) -> Section:
    checksum = sha3(b".onion checksum" + service.address + b"\3")[:2]
    return {
        "key_seed": service.seed,
        "m": service.m,
        "S": service.key,
        "p": scalar(service.p),
        "P": service.base,
        "t": scalar(tweak(service.base, service.key)),
        "a": scalar(service.a),
        "A": service.address,
        "address": base64.b32encode(service.address + checksum + b"\3").decode().lower() + ".onion",
        "add_onion_key": b64(scalar(service.a) + service.seed),
        "pin": sha256(service.key),
    }


def forged_opening(service: Service) -> Section:
    """What would open the address to another key, if the tweak did not cover P."""
    other = Service(arbitrary("impostor")).key
    return {"S": other, "P": times_g(service.a - tweak(b"", other))}


def period(service: Service) -> Section:
    return {
        "number": PERIOD,
        "minutes": MINUTES,
        "blinded_key": service.blinded.public(),
        "subcredential": service.subcredential,
    }


def intro_point(service: Service) -> Section:
    binding = arbitrary("binding", 20)
    limit = b"\2\1" + (25).to_bytes(8) + b"\2" + (200).to_bytes(8)
    body = b"\2\0\x20" + service.auth.public() + bytes([1, 1, len(limit)]) + limit
    body += mac(binding, body)
    return {
        "links": links("introduction point", 1),
        "onion_key": dh(arbitrary("onion key")),
        "auth_seed": service.auth_seed,
        "AUTH_KEY": service.auth.public(),
        "b": service.b,
        "B": dh(service.b),
        "binding": binding,
        "per_second": 25,
        "burst": 200,
        "establish_intro": body
        + b"\0\x40"
        + service.auth.sign(b"Tor establish-intro cell v1" + body),
    }


def descriptor(service: Service) -> Section:
    """Step D1, for one authorized client."""

    def encrypt(text: bytes, cookie: bytes, label: bytes) -> str:
        salt = arbitrary(label.decode(), 16)
        secret = service.blinded.public() + cookie + service.subcredential + REVISION.to_bytes(8)
        key = kdf(secret + salt + label, 80)
        sealed = ctr(key[:32], key[32:48], text)
        return pem("MESSAGE", salt + sealed + mac(key[48:], (16).to_bytes(8) + salt + sealed))

    signer, u = Signer.from_seed(arbitrary("descriptor key")), number(dh(service.b))
    twin = ((u - 1) * pow(u + 1, -1, FIELD) % FIELD).to_bytes(32, "little")
    inner = (
        "create2-formats 2\nflow-control 1-2 31\n"
        f"pq-onion-key ML-KEM-768\n{pem('PQ ONION KEY', service.key)}"
        f"pq-base-key {b64(service.base).rstrip('=')}\n"
        f"introduction-point {b64(links('introduction point', 1))}\n"
        f"onion-key ntor {b64(dh(arbitrary('onion key')))}\n"
        f"auth-key\n{signer.certify(9, service.auth.public())}"
        f"enc-key ntor {b64(dh(service.b))}\n"
        f"enc-key-cert\n{signer.certify(11, twin)}"
    )

    client, ephemeral = arbitrary("client"), arbitrary("ephemeral")
    cookie, iv = arbitrary("descriptor cookie", 16), arbitrary("iv", 16)
    key = kdf(service.subcredential + dh(ephemeral, dh(client)), 40)
    entries = [[arbitrary(f"{n}.{at}", 16 if at else 8) for at in range(3)] for n in range(15)]
    entries.insert(5, [key[:8], iv, ctr(key[8:], iv, cookie)])
    middle = f"desc-auth-type x25519\ndesc-auth-ephemeral-key {b64(dh(ephemeral))}\n"
    for entry in entries:
        middle += f"auth-client {' '.join(b64(field).rstrip('=') for field in entry)}\n"
    middle += "encrypted\n" + encrypt(inner.encode(), cookie, b"hsdir-encrypted-data").rstrip()

    padded = middle.encode().ljust(10_000, b"\0")
    text = (
        "hs-descriptor 3\ndescriptor-lifetime 180\n"
        f"descriptor-signing-key-cert\n{service.blinded.certify(8, signer.public())}"
        f"revision-counter {REVISION}\n"
        f"superencrypted\n{encrypt(padded, b'', b'hsdir-superencrypted-data')}"
    )
    signature = signer.sign(b"Tor onion service descriptor sig v3" + text.encode())
    text += f"signature {b64(signature).rstrip('=')}\n"
    return {"now": NOW, "revision": REVISION, "client_secret": client, "inner": inner, "text": text}


def rendezvous(service: Service) -> Section:
    """Steps O2 to O4, and U1 to U3."""
    x, y, cookie = arbitrary("x"), arbitrary("y"), arbitrary("cookie", 20)
    big_x, big_y, big_b, auth_key = dh(x), dh(y), dh(service.b), service.auth.public()
    header = bytes(20) + b"\2\0\x20" + auth_key + b"\0"
    plaintext = cookie + bytes([2, 1, 0, 201, 2, 0x50, 0x01])
    plaintext += b"\1\0\x20" + dh(arbitrary("rendezvous key")) + links("rendezvous point", 2)
    plaintext = plaintext.ljust(246 - len(header), b"\0")
    labels = PROTOID + b":hs_key_extract" + PROTOID + b":hs_key_expand"
    secret = dh(x, big_b) + auth_key + big_x + big_b + PROTOID
    key = kdf(secret + labels + service.subcredential, 64)
    introduce = header + big_x + ctr(key[:32], bytes(16), plaintext)
    introduce += mac(key[32:], introduce)

    secret = dh(y, big_x) + dh(service.b, big_x) + auth_key + big_b + big_x + big_y + PROTOID
    seed, verify = mac(secret, PROTOID + b":hs_key_extract"), mac(secret, PROTOID + b":hs_verify")
    proof = mac(
        verify + auth_key + big_b + big_y + big_x + PROTOID + b"Server", PROTOID + b":hs_mac"
    )
    padding = arbitrary("padding", 84)
    whole = len(introduce).to_bytes(2) + introduce + big_y + proof
    auth = sha256(b"pqntor-1 onion" + service.address + whole)

    dz, m_s, m_e = arbitrary("dz", 64), arbitrary("m_s"), arbitrary("m_e")
    epk, _ = ML_KEM_768.key_derive(dz)
    ss, cs = ML_KEM_768._encaps_internal(service.key, m_s)
    se, ce = ML_KEM_768._encaps_internal(epk, m_e)
    body = sha256(service.key) + cs + ce
    h = sha256(b"pqntor-1 upgrade" + (768).to_bytes(2) + auth + epk + body)
    k = extract(h, seed + ss + se)
    return {
        "plaintext": plaintext,
        "x": x,
        "introduce1": introduce,
        "y": y,
        "padding": padding,
        "rendezvous1": cookie + big_y + proof + padding,
        "seed": seed,
        "classical_key_material": kdf(seed + PROTOID + b":hs_key_expand", 128),
        "AUTH": auth,
        "dz": dz,
        "offer": epk,
        "m_s": m_s,
        "m_e": m_e,
        "h": h,
        "k": k,
        "answer": body + expand(k, b"client", 32),
        "done": expand(k, b"relay", 32),
        "key_material": expand(k, b"circuit", 224),
    }


if __name__ == "__main__":
    example = Service(bytes(range(32)))
    sections = [keys, forged_opening, period, intro_point, descriptor, rendezvous]
    vectors = {section.__name__: section(example) for section in sections}
    print(json.dumps(vectors, indent=1, default=bytes.hex))
