"""Serves one kind of env to trainers over TCP: a thread and fresh envs for each connection."""

import ipaddress
import os
import re
import secrets
import socket
import socketserver
import sys
import threading
import time
from contextlib import ExitStack, closing, suppress
from typing import Any

from ..config.secrets import without_secrets
from ..envs.names import resolve
from ..envs.recipe import LIMITS, Recipe
from ..errors import UserError
from ..log import afresh, warn
from .group import Group, LocalGroup
from .placement import Company
from .process import Apart
from .remote import LARGEST_GREETING, PROTOCOL, TOKEN_VARIABLE, channel_over, proof, proves
from .worker import serve

GREETING_SECONDS = 10
MOST_CONNECTIONS = 64
MOST_GREETINGS = 256
HARMLESS = re.compile(r"gymnasium\.wrappers:(?!Record|Human)\w+")  # they open no file or window


class EnvServer(socketserver.ThreadingTCPServer):
    daemon_threads = True
    allow_reuse_address = sys.platform != "win32"  # Windows would let two servers share a port
    request_queue_size = MOST_GREETINGS

    def __init__(
        self,
        name: str,
        kwargs: dict[str, Any],
        host: str,
        port: int,
        most_envs: int = 256,
        wrappers: list[Any] | None = None,
    ) -> None:
        self.kwargs = kwargs
        self.most_envs = most_envs
        self.wrappers = wrappers or []
        self.connections = threading.Semaphore(MOST_CONNECTIONS)
        self.greeting: dict[socket.socket, float] = {}  # when each pending greeting began
        try:
            self.address_family, _, _, _, address = socket.getaddrinfo(
                host, port, type=socket.SOCK_STREAM
            )[0]
            exposed = not ipaddress.ip_address(address[0]).is_loopback
            if exposed and not os.environ.get(TOKEN_VARIABLE):
                raise UserError(
                    f"Other machines can reach {host}, so it needs a shared token. Set "
                    f"{TOKEN_VARIABLE} to the same long random text here and on the trainer."
                )
            self.try_out(Recipe(name, kwargs, wrappers=self.wrappers))
            super().__init__(address, socketserver.BaseRequestHandler)  # type: ignore[arg-type]
        except OSError as error:
            message = f"Cannot listen on {host}:{port} ({error}). Choose another --host or --port."
            raise UserError(message) from None

    def try_out(self, recipe: Recipe) -> None:
        """Refuses a bad env before listening, and sees whether instances can share a process."""
        with ExitStack() as stack:
            trial = stack.enter_context(closing(LocalGroup(recipe._replace(notices=True))))
            self.name = trial.task.name
            company = Company(stack, recipe, trial)
            shared = company.examine().shared if self.most_envs > 1 else False
            self.apart = shared is not False or company.refusal is not None

    def process_request(self, request: Any, client_address: Any) -> None:
        self.greeting[request] = time.monotonic()
        self.service_actions()
        super().process_request(request, client_address)

    def service_actions(self) -> None:
        """Drops clients that are slow to ask for envs, and the oldest if too many are pending."""
        waiting = list(self.greeting.copy().items())
        for place, (request, since) in enumerate(reversed(waiting)):
            if place >= MOST_GREETINGS or time.monotonic() - since > GREETING_SECONDS:
                self.greeting.pop(request, None)
                with suppress(OSError):
                    request.shutdown(socket.SHUT_RDWR)

    def finish_request(self, request: Any, client_address: Any) -> None:
        def admit(first: dict[str, Any]) -> Group:
            self.greeting.pop(request, None)  # an evaluation env may sit idle for hours
            if not self.connections.acquire(blocking=False):
                raise UserError(f"The env server has its {MOST_CONNECTIONS} connections. Wait.")
            stack.callback(self.connections.release)
            return self.open_group(first)

        try:
            with ExitStack() as stack, closing(channel_over(request)) as channel:
                challenge = secrets.token_hex(16)
                channel.send({"protocol": PROTOCOL, "challenge": challenge})
                answer = channel.receive(LARGEST_GREETING)
                if not proves(answer["proof"], "trainer", challenge):
                    channel.send({"proof": None})
                    raise PermissionError("wrong token")
                channel.send({"proof": proof("server", answer["challenge"])})
                serve(channel, admit)
        except Exception as error:
            if type(error) is not ConnectionError:  # a plain one means the trainer has left
                with afresh():  # so that the same failure is shown each time
                    warn(f"Dropped {client_address[0]}: {error!r:.200}")
        finally:
            self.greeting.pop(request, None)

    def open_group(self, request: dict[str, Any]) -> Group:
        """Returns the requested envs. A trainer cannot choose the env, or cause any import."""
        kwargs = without_secrets(self.kwargs)
        wrappers = without_secrets(self.wrappers)
        allowed_kwargs: list[Any] = [{}, kwargs]
        is_served = self.serves(request["env"])
        if not is_served or without_secrets(request["kwargs"]) not in allowed_kwargs:
            raise UserError(
                f"The env server serves {self.name} with the arguments {kwargs}. Leave -env "
                "and --env_kwargs to the server, or start it with the ones that you want."
            )
        if not 1 <= request["count"] <= self.most_envs:
            raise UserError(f"The env server allows {self.most_envs} envs. Raise its --most_envs.")
        recipe = Recipe.from_json(request)._replace(name=self.name, kwargs=self.kwargs)
        if without_secrets(recipe.wrappers) in ([], wrappers):
            recipe = recipe._replace(wrappers=self.wrappers)
        names: list[str] = []
        for wrapper in recipe.wrappers:
            if isinstance(wrapper, dict):
                names.extend(wrapper.keys())
            else:
                names.append(wrapper)
        if recipe.wrappers != self.wrappers:
            # A trainer may add harmless wrappers, but only if the server has none of its own.
            may_add = not self.wrappers and all(map(HARMLESS.fullmatch, names))
            if not may_add:
                raise UserError(
                    f"The env server has the wrappers {wrappers}, and imports none for a trainer. "
                    "Start it with the same --wrappers."
                )
        for key, most in LIMITS.items():
            if not 1 <= (getattr(recipe, key) or 1) <= most:
                raise UserError(f"The env server's limits are {LIMITS}. Ask for less.")
        if self.apart:
            return Apart(recipe, request["count"])
        return LocalGroup(recipe, request["count"])

    def serves(self, name: str | None) -> bool:
        if name is None or name.rpartition(":")[2] == self.name.rpartition(":")[2]:
            return True
        try:
            return ":" not in name and resolve(name) == self.name  # an old id of the same env
        except UserError:
            return False
