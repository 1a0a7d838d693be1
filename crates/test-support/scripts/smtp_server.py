"""usage: smtp_server.py DIRECTORY [CERTIFICATE KEY]

A mail server on loopback, which prints its port and exits at the end of stdin. It appends a line of JSON to
DIRECTORY/inbox for each e-mail. While DIRECTORY/answer exists it sends that reply instead, and while
DIRECTORY/hold exists it stores an e-mail and delays the reply. With a certificate it requires
STARTTLS and a login.
"""

import asyncio
import email
import email.policy
import json
import logging
import pathlib
import ssl
import sys

from aiosmtpd.smtp import SMTP, AuthResult

directory = pathlib.Path(sys.argv[1])
# Tests abort SMTP sessions on purpose.
logging.disable()


def append_to_inbox(record):
    with open(directory / "inbox", "a") as inbox:
        inbox.write(json.dumps(record) + "\n")


class InboxHandler:
    async def handle_DATA(self, server, session, envelope):
        if (directory / "answer").exists():
            return (directory / "answer").read_text()
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        record = {name.lower(): str(value) for name, value in message.items()}
        record["recipients"] = envelope.rcpt_tos
        record["body"] = message.get_content().replace("\r\n", "\n").rstrip("\n")
        append_to_inbox(record)
        while (directory / "hold").exists():
            await asyncio.sleep(0.05)
        return "250 OK"


def authenticate(server, session, envelope, mechanism, login):
    return AuthResult(success=tuple(login) == (b"ann", b"sesame"), handled=False)


async def main():
    options = {"hostname": "localhost"}
    if len(sys.argv) > 2:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(*sys.argv[2:])
        options.update(
            tls_context=tls, require_starttls=True, auth_required=True, authenticator=authenticate
        )
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: SMTP(InboxHandler(), **options), "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await loop.run_in_executor(None, sys.stdin.read)


asyncio.run(main())
