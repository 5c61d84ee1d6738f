"""Stand-ins for `fusec` and `fusec-opt`, which under lit spend most of their time importing.

A server imports them once. Each stand-in hands it the command, which then runs in a fork.
"""

import shlex
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

TOOLS = ("fusec", "fusec-opt")
HERE = Path(__file__).parent


@contextmanager
def warm_tools():
    """Gives a folder for the start of PATH."""
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address := f"{folder}/socket")
        listener.listen()
        for tool in TOOLS:
            client = shlex.join([sys.executable, "-IS", str(HERE / "client.py"), address, tool])
            Path(folder, tool).write_text(f'#!/bin/sh\nexec {client} "$@"\n')
            Path(folder, tool).chmod(0o700)
        server = [sys.executable, HERE / "server.py", str(listener.fileno()), *TOOLS]
        with subprocess.Popen(server, stdin=subprocess.PIPE, pass_fds=[listener.fileno()]):
            listener.close()  # so that clients fail, and do not wait, if the server has died
            yield folder
