"""Writes a run's curves as TensorBoard events and as progress.csv.

A checkpoint notes how long the logs were. Resuming cuts them back to that, so that the frames
which run again are not logged twice.
"""

import csv
import io
import json
import math
import os
import socket
import sys
import textwrap
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from tensorboard.compat.proto import event_pb2, summary_pb2, tensor_pb2, types_pb2
from tensorboard.summary.writer.record_writer import RecordWriter

from ..errors import RunError
from ..log import warn
from .atomic import write_failure, write_text

COLUMNS = ("frame", "updates", "wall_s", "eval_return", "eval_std", "train_s", "eval_episodes")


def absent(column: str) -> float:
    """Returns the value to log for an evaluation in which the env never gave that key."""
    return 0.0 if column == "eval_success" else math.nan


def announce(folder: Path) -> None:
    """Starts TensorBoard's own writer once, since Weights & Biases follows only such folders."""
    from tensorboard.summary.writer import event_file_writer

    event_file_writer.EventFileWriter(str(folder), filename_suffix=".start").close()


class Logs:
    def __init__(self, folder: Path, state: dict[str, Any] | None = None) -> None:
        self.folder = folder
        self.rows: list[list[float]] = state["rows"] if state else []
        self.columns: list[str] = list(state["columns"] if state else COLUMNS)
        self.sizes: dict[str, int] = state["sizes"] if state else {}
        for path in folder.glob("events.out.tfevents.*.sackit"):
            if path.name in self.sizes:
                os.truncate(path, min(self.sizes[path.name], path.stat().st_size))
            else:
                path.unlink()
        self.write_rows()
        # A running TensorBoard does not reread a file that was cut, so each start has its own.
        whole, fraction = f"{time.time():.6f}".split(".")
        self.path = folder / f"events.out.tfevents.{whole}.{socket.gethostname()}.{fraction}.sackit"
        self.latest: dict[str, float] = {}  # the last value of every scalar
        if "wandb" in sys.modules:
            announce(folder)
        self.file = self.path.open("wb")
        self.write_event(0, file_version="brain.Event:2")

    def write_event(self, frame: int, **content: Any) -> None:
        event = event_pb2.Event(wall_time=time.time(), step=frame, **content)
        try:
            RecordWriter(self.file).write(event.SerializeToString())
            self.file.flush()
        except OSError as error:
            warn(f"The run goes on without a log. {write_failure(self.path, error)}")

    def scalars(self, frame: int, scalars: dict[str, float]) -> None:
        self.latest |= scalars
        values = [{"tag": tag, "simple_value": value} for tag, value in scalars.items()]
        self.write_event(frame, summary=summary_pb2.Summary(value=values))

    def settings(self, frame: int, flags: dict[str, Any]) -> None:
        # The text is indented, so that Markdown shows whatever the flags hold as plain text.
        text = textwrap.indent(json.dumps(flags, indent=2), "    ")
        value = summary_pb2.Summary.Value(
            tag="settings",
            metadata={"plugin_data": {"plugin_name": "text"}},
            tensor=tensor_pb2.TensorProto(dtype=types_pb2.DT_STRING, string_val=[text.encode()]),
        )
        self.write_event(frame, summary=summary_pb2.Summary(value=[value]))

    def evaluation(self, **row: float) -> None:
        self.scalars(int(row["frame"]), {"Reward": row["eval_return"]})
        self.columns += [name for name in row if name not in self.columns]
        self.rows.append([row.get(name, absent(name)) for name in self.columns])
        self.write_rows()

    def write_rows(self) -> None:
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(self.columns)
        for row in self.rows:
            added_since = self.columns[len(row) :]
            writer.writerow([*row, *map(absent, added_since)])
        try:
            write_text(self.folder / "progress.csv", text.getvalue())
        except RunError as error:  # the next write, or the checkpoint, has every row
            warn(f"The run goes on without a log. {error}")

    def state(self) -> dict[str, Any]:
        sizes = self.sizes | {self.path.name: self.file.tell()}
        return {"columns": self.columns, "rows": self.rows, "sizes": sizes}

    def close(self) -> None:
        with suppress(OSError):  # a full disk has been reported already
            self.file.close()
