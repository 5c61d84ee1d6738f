"""`server.py DESCRIPTOR TOOLS` runs each client's command in a fork, until its own input ends."""

import gc
import marshal
import os
import select
import socket
import sys
from importlib.metadata import entry_points
from pathlib import Path

from click.testing import CliRunner

MODEL = Path(__file__).parents[2] / "examples/model.fg"


def next_client(listener):
    """Returns only in a fork, once for each client."""
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        client, _ = listener.accept()
        if os.fork() == 0:
            return client
        client.close()
    sys.exit()


def stand_for(client):
    """Returns only in a further fork, with the client's streams, arguments and environment."""
    _, streams, _, _ = socket.recv_fds(client, 1, 3)
    sys.argv, folder, variables = marshal.load(client.makefile("rb"))
    if tool := os.fork():
        if (status := os.waitstatus_to_exitcode(os.waitpid(tool, 0)[1])) >= 0:
            client.sendall(bytes([status]))
        os._exit(0)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
    # The old ones remember what kind of file they were opened on.
    sys.stdin = os.fdopen(0, closefd=False)
    sys.stdout = os.fdopen(1, "w", closefd=False)
    sys.stderr = os.fdopen(2, "w", buffering=1, errors="backslashreplace", closefd=False)


if __name__ == "__main__":
    tools = {name: entry_points(group="console_scripts")[name].load() for name in sys.argv[2:]}
    # This loads what is loaded on first use, such as the grammar and std.fg.
    CliRunner().invoke(tools["fusec"], ["compile", str(MODEL), "--emit", "kernel"])
    gc.freeze()  # or each fork would copy the heap as it exits
    stand_for(next_client(socket.socket(fileno=int(sys.argv[1]))))
    sys.exit(tools[sys.argv[0]]())
