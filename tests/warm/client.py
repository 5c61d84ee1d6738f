"""`client.py SOCKET TOOL ARGUMENTS` lends the server its streams, and ends as the tool does."""

import marshal
import os
import socket
import sys

with socket.socket(socket.AF_UNIX) as server:
    server.connect(sys.argv[1])
    socket.send_fds(server, [b"."], [0, 1, 2])
    server.sendall(marshal.dumps((sys.argv[2:], os.getcwd(), dict(os.environ))))
    status = server.recv(1)
# lit's `not` accepts a failure, but no crash.
os._exit(status[0]) if status else os.abort()
