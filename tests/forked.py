"""run.py as a process of its own that has torch loaded already, which saves seconds."""

import gc
import multiprocessing
import os
import signal
import sys

import run

gc.freeze()
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload([__name__])


def main(words, folder, environment, output, new_session):
    if new_session:
        os.setsid()
    for stream in (1, 2):
        os.dup2(output.fileno(), stream)
    output.close()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.exit(run.main(words))


class Forked:
    """With what the tests use of `subprocess.Popen`."""

    def __init__(self, words, environment, start_new_session=False):
        reading, writing = CONTEXT.Pipe(duplex=False)
        arguments = words, os.getcwd(), dict(environment), writing, start_new_session
        self.process = CONTEXT.Process(target=main, args=arguments)
        with reading, writing:
            self.process.start()
            self.pid, self.stdout = self.process.pid, os.fdopen(os.dup(reading.fileno()))

    def send_signal(self, number):
        os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def communicate(self, timeout):
        with self:
            return self.stdout.read(), None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stdout.close()
        self.process.join(300)
        self.returncode = self.process.exitcode
