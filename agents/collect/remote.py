"""Steps a group of envs on an env server, over TCP.

The server opens with a random challenge. Each side then proves that it knows the shared token
without sending it. What follows is neither encrypted nor signed.
"""

import hmac
import os
import secrets
import socket
from contextlib import suppress

from ..envs.recipe import Recipe
from ..errors import ContactLost, RunError, UserError
from ..ipc.wire import Channel
from .worker import DistantGroup

PROTOCOL = "sackit-env-3"
TOKEN_VARIABLE = "SACKIT_TOKEN"
LARGEST_GREETING = 1024


def proof(role: str, challenge: str) -> str:
    token = os.environ.get(TOKEN_VARIABLE, "").encode()
    return hmac.new(token, f"{role}:{challenge}".encode(), "sha256").hexdigest()


def proves(claim: object, role: str, challenge: str) -> bool:
    return hmac.compare_digest(str(claim).encode(), proof(role, challenge).encode())


def channel_over(connection: socket.socket) -> Channel:
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    return Channel(connection.makefile("rb"), connection.makefile("wb"))


class RemoteGroup(DistantGroup):
    kind = "on env servers"

    def __init__(self, address: str, recipe: Recipe, count: int, timeout: float) -> None:
        """If the recipe has a name, the server must serve that env."""
        self.address = address
        self.timeout = timeout
        host, _, port = address.rpartition(":")
        try:
            with socket.create_connection((host.strip("[]"), int(port)), min(timeout, 10)) as link:
                channel = channel_over(link)  # keeps the connection open until it is closed
                try:
                    self.greet(channel)
                except BaseException:
                    channel.close()
                    raise
                link.settimeout(timeout)
        except (OSError, LookupError, TypeError) as error:
            raise UserError(
                f"No sackit env server answers at {address} ({error}). Start one there with: "
                f"python scripts/env_server.py -env ID --port {port}"
            ) from None
        self.link = link
        self.given_up = False
        super().__init__(channel, recipe, count)

    def interrupt(self, late: float) -> None:
        self.given_up = True
        with suppress(OSError):
            self.link.shutdown(socket.SHUT_RDWR)

    def greet(self, channel: Channel) -> None:
        greeting = channel.receive(LARGEST_GREETING)
        if greeting["protocol"] != PROTOCOL:
            raise UserError(f"{self.address} runs another version of sackit. Use the same on both.")
        challenge = secrets.token_hex(16)
        channel.send({"proof": proof("trainer", greeting["challenge"]), "challenge": challenge})
        if not proves(channel.receive(LARGEST_GREETING)["proof"], "server", challenge):
            raise UserError(
                f"The env server at {self.address} has another token. Set {TOKEN_VARIABLE} to the "
                "same value on both machines."
            )

    def lost(self, error: OSError) -> RunError:
        if isinstance(error, TimeoutError):
            what = f"was silent for {self.timeout:g} s (--remote_timeout)"
        elif self.given_up:
            what = f"did not answer for {self.label}"
        else:
            what = f"was lost ({error})"
        return ContactLost(f"the env server at {self.address} {what}")
