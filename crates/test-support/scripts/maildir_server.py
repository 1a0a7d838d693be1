"""usage: maildir_server.py DIRECTORY PORT

An SMTP server on loopback that delivers to the Maildir DIRECTORY/boxes/USER, for Dovecot to serve. It
requires STARTTLS and the password `sesame`, accepts e-mails of up to 10 MB as Postfix does, and keeps
a copy of each in DIRECTORY/archive. While DIRECTORY/inject_faults exists it also bounces, duplicates, reorders and
re-encodes them.
"""

import asyncio
import email
import email.policy
import logging
import os
import pathlib
import ssl
import sys
import uuid
from email.message import EmailMessage
from typing import Any

from aiosmtpd.smtp import SMTP, AuthResult, Envelope, LoginPassword, Session

directory = pathlib.Path(sys.argv[1])
# Tests abort SMTP sessions on purpose.
logging.disable()
# Dovecot reads the Maildirs as another user if this one is root.
os.umask(0)


def deliver_message(address: str, content: bytes) -> None:
    maildir, name = directory / "boxes" / address.split("@")[0], uuid.uuid4().hex
    (maildir / "tmp" / name).write_bytes(content)
    (maildir / "tmp" / name).rename(maildir / "new" / name)


def rewrite_message(content: bytes, encoding: str) -> bytes:
    message = email.message_from_bytes(content, policy=email.policy.SMTP)
    text = f"This came from outside.\n\n{message.get_content()}\n-- \nGeprüft\n"
    message.set_content(text, cte=encoding)
    message.replace_header("Subject", f"[EXTERNAL] {message['Subject']}")
    return bytes(message)


def build_bounce(content: bytes) -> bytes:
    original = email.message_from_bytes(content, policy=email.policy.SMTP)
    message = EmailMessage(policy=email.policy.SMTP)
    message["From"] = "MAILER-DAEMON@example.org"
    message["Subject"] = f"Undeliverable: {original['Subject']}"
    message.set_content("Your message could not be delivered.")
    message.add_attachment(original)
    return bytes(message)


def receive_message(sender: str, recipient: str, content: bytes) -> None:
    (directory / "archive" / f"{recipient.split('@')[0]}.{uuid.uuid4().hex}").write_bytes(content)
    if not (directory / "inject_faults").exists():
        deliver_message(recipient, content)
        return
    deliver_message(sender, build_bounce(content))
    delay = 0.6 if uuid.uuid4().int % 2 else 0
    loop = asyncio.get_running_loop()
    loop.call_later(delay, deliver_message, recipient, rewrite_message(content, "base64"))
    loop.call_later(delay + 0.3, deliver_message, recipient, rewrite_message(content, "quoted-printable"))


class DeliveryHandler:
    async def handle_DATA(self, server: SMTP, session: Session, envelope: Envelope) -> str:
        for recipient in envelope.rcpt_tos:
            receive_message(envelope.mail_from, recipient, envelope.original_content)
        return "250 OK"


def authenticate(
    server: SMTP, session: Session, envelope: Envelope, mechanism: str, login: LoginPassword
) -> AuthResult:
    return AuthResult(success=login.password == b"sesame", handled=False)


async def main() -> None:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(directory / "certificate.pem", directory / "key.pem")
    options: dict[str, Any] = {
        "hostname": "localhost",
        "data_size_limit": 10_240_000,
        "tls_context": tls,
        "require_starttls": True,
        "auth_required": True,
        "authenticator": authenticate,
    }
    loop = asyncio.get_running_loop()
    server = await loop.create_server(
        lambda: SMTP(DeliveryHandler(), **options), "127.0.0.1", int(sys.argv[2])
    )
    await server.serve_forever()


asyncio.run(main())
