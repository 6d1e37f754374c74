"""Serves envs to a trainer on another machine, which connects with --remote HOST:PORT.

    python scripts/env_server.py -env Pendulum-v1 --port 7000

It needs only gymnasium, numpy and the env's package. To listen beyond loopback, set SACKIT_TOKEN
to the same secret here and on the trainer. Traffic is not encrypted.
"""

import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING or __package__ != "sackit.scripts":
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    from agents import command
    from agents.collect.server import EnvServer
    from agents.config import flags, values
else:
    from ..agents import command
    from ..agents.collect.server import EnvServer
    from ..agents.config import flags, values


def serve(argv: list[str]) -> None:
    parser = flags.ScriptParser("env_server.py -env ID --port P [flags]", __doc__)
    parser.add("-env", parse=values.name, required=True, help="Gymnasium id, or module:Id")
    parser.add("--env_kwargs", parse=values.json_object, default={}, help="for gymnasium.make")
    parser.add("--wrappers", parse=values.wrappers, default=[], help="as for run.py")
    parser.add("--port", parse=values.count(0, 65535), required=True, help="0 picks a free one")
    parser.add("--host", parse=values.name, default="127.0.0.1", help="address to listen on")
    parser.add("--most_envs", parse=values.count(1), default=256, help="per connection")
    args = parser.only(argv)
    place = args.host, args.port
    with EnvServer(args.env, args.env_kwargs, *place, args.most_envs, args.wrappers) as server:
        print(f"Serving {server.name} on {args.host}:{server.server_address[1]}", flush=True)
        server.serve_forever()


def main() -> int:
    return command.exit_status(partial(serve, sys.argv[1:]))


if __name__ == "__main__":
    sys.exit(main())
