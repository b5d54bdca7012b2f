"""Runs a command on a terminal, answers each question with the next keys, and prints it all."""

import os
import pty
import sys

keys = sys.argv[1].encode().decode("unicode_escape").encode().split(b",")
pid, terminal = pty.fork()
if pid == 0:
    os.execvp(sys.argv[2], sys.argv[2:])
screen = b""
try:
    while chunk := os.read(terminal, 4096):
        screen += chunk
        if keys and screen.endswith(b"?\r\n"):
            os.write(terminal, keys.pop(0))
except OSError:
    pass
sys.stdout.buffer.write(screen.replace(b"\r", b""))
print("status", os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
