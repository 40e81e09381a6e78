"""A certificate for a QUIC server whose client checks none."""

import datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec


def self_signed() -> tuple[x509.Certificate, ec.EllipticCurvePrivateKey]:
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name.from_rfc4514_string("CN=lab")
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now)
    return draft.sign(key, hashes.SHA256()), key
