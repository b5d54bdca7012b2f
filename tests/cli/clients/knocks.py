"""Connects COUNT times, to ports from 7000 that cycle through PORTS; prints the successes."""

import socket
import sys

count, ports = int(sys.argv[1]), int(sys.argv[2])
successes = 0
for i in range(count):
    with socket.socket() as client:
        successes += client.connect_ex(("127.0.0.1", 7000 + i % ports)) == 0
print(successes)
