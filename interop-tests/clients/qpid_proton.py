"""Drives Qpid Proton. clients_test.go describes the command line."""

import os
import sys
from urllib.parse import urlsplit

from proton import Message, SSLDomain
from proton.handlers import MessagingHandler
from proton.reactor import Backoff, Container

url, verb, name, *bodies = sys.argv[1:]
url = urlsplit(url)


class Client(MessagingHandler):
    def __init__(self):
        super().__init__(auto_accept=False)
        self.unaccepted = len(bodies)

    def on_start(self, event):
        scheme, domain = "amqp", None
        if url.scheme == "tls":
            scheme, domain = "amqps", SSLDomain(SSLDomain.MODE_CLIENT)
            domain.set_trusted_ca_db(os.environ["CA_FILE"])
            domain.set_peer_authentication(SSLDomain.VERIFY_PEER_NAME)
        connection = event.container.connect(
            f"{scheme}://{url.hostname}:{url.port}", sni="localhost", virtual_host="localhost", ssl_domain=domain,
            user=url.username, password=url.password, allow_insecure_mechs=True, reconnect=Backoff(max_delay=0.2))
        if verb == "send":
            event.container.create_sender(connection, name)
        else:
            event.container.create_receiver(connection, name)

    def on_sendable(self, event):
        while bodies and event.sender.credit:
            event.sender.send(Message(bodies.pop(0), durable=True))

    def on_accepted(self, event):
        self.unaccepted -= 1
        if not self.unaccepted:
            event.connection.close()

    def on_rejected(self, event):
        sys.exit(f"rejected: {event.delivery.remote.condition}")

    def on_message(self, event):
        body = event.message.body
        body = body if isinstance(body, str) else bytes(body).decode()
        if body != "keep":
            self.accept(event.delivery)
        print("got", body, flush=True)
        if body == "end":
            event.connection.close()


Container(Client()).run()
