"""A private authority as `openssl req -x509` makes one, with no key usage or key identifiers."""

import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def bare_authority(folder, name):
    """The authority's file, and a context for the certificate that it signed, in server.pem."""
    ca_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    issuer, now, day = x509.Name.from_rfc4514_string("CN=CA"), datetime.now(UTC), timedelta(days=1)

    def certificate(subject, its_key, extension):
        draft = x509.CertificateBuilder(
            issuer, subject, its_key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        signed = draft.add_extension(extension, critical=False).sign(ca_key, hashes.SHA256())
        return signed.public_bytes(serialization.Encoding.PEM)

    alias = x509.IPAddress(ip_address(name)) if name[0].isdigit() else x509.DNSName(name)
    subject = x509.Name.from_rfc4514_string(f"CN={name}")
    secret = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    ca_file, pem = folder / "ca.pem", folder / "server.pem"
    ca_file.write_bytes(certificate(issuer, ca_key, x509.BasicConstraints(True, None)))
    pem.write_bytes(secret + certificate(subject, key, x509.SubjectAlternativeName([alias])))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    return ca_file, context
