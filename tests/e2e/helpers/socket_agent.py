"""Runs inside a sandbox, and calls the functions of `socket` that the test names on a descriptor.

A socket that results is handed out, so that the test itself speaks from inside.
"""

import ast
import socket
import sys

channel = socket.socket(fileno=int(sys.argv[1]))
channel.send(b"ready")
while request := channel.recv(4096):
    function, arguments = ast.literal_eval(request.decode())
    try:
        value = getattr(socket, function)(*arguments)
    except OSError as error:
        channel.send(repr((error.args, None)).encode())
        continue
    if isinstance(value, socket.socket):
        with value:
            socket.send_fds(channel, [b"(None, None)"], [value.fileno()])
    else:
        channel.send(repr((None, value)).encode())
