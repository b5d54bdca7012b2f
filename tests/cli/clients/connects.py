"""Connects in the way that the argument names, and prints what came of it."""

import ctypes
import errno
import os
import select
import signal
import socket
import struct
import sys
import threading

SERVER = ("127.0.0.1", 7000)


def outcome(client: socket.socket, address: object = SERVER) -> str:
    error = client.connect_ex(address)
    return errno.errorcode[error] if error else "connected"


def plain() -> str:
    return outcome(socket.socket())


def ipv6() -> str:
    return outcome(socket.socket(socket.AF_INET6), ("::1", 7000))


def datagram() -> str:
    return outcome(socket.socket(type=socket.SOCK_DGRAM))


def nonblocking() -> str:
    return outcome(socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK))


def send_timeout() -> str:
    client = socket.socket()
    client.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", 0, 300_000))
    return outcome(client)


def options() -> str:
    client = socket.socket()
    client.bind(("127.0.0.2", 0))
    bound = client.getsockname()
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1000)
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 54321)
    client.connect(SERVER)
    assert client.getsockname() == bound
    assert os.get_blocking(client.fileno())
    assert client.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY) == 1
    assert client.getsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG) <= 1000
    assert client.getsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT) == 54321
    return client.recv(5).decode()


def reused() -> str:
    client = socket.socket()
    first = outcome(client, ("127.0.0.1", 7001))
    client.connect(SERVER)
    return f"{first} {client.getsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG) > 1000}"


def fast_open() -> str:
    client = socket.socket()
    client.setsockopt(socket.IPPROTO_TCP, 30, 1)
    return outcome(client, ("127.0.0.1", 7001))


def interrupted() -> str:
    """After EINTR, Python polls the socket and reads SO_ERROR."""
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.setitimer(signal.ITIMER_REAL, 0.5)
    return plain()


def under_a_timer() -> str:
    """Counts the connects that succeed on a socket that was never connected."""
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.setitimer(signal.ITIMER_REAL, 0.002, 0.002)
    false = 0
    for _ in range(3000):
        with socket.socket() as client:
            client.connect(SERVER)
            false += client.getsockname()[1] == 0
    signal.setitimer(signal.ITIMER_REAL, 0)
    return str(false)


def writes() -> str:
    client = socket.create_connection(SERVER)
    try:
        return str(os.write(client.fileno(), b"x"))
    except OSError as error:
        return errno.errorcode[error.errno]


def by_system_call() -> str:
    libc = ctypes.CDLL(None, use_errno=True)
    address = struct.pack("=H", socket.AF_INET) + struct.pack("!H4B8x", 7000, 127, 0, 0, 1)
    client = socket.socket()
    failed = libc.syscall(int(sys.argv[2]), client.fileno(), address, 16, 0, 0, 0)
    return errno.errorcode[ctypes.get_errno()] if failed else "connected"


def mistakes() -> str:
    libc = ctypes.CDLL(None, use_errno=True)
    address = struct.pack("=H", socket.AF_INET) + struct.pack("!H4B8x", 7000, 127, 0, 0, 1)
    client, connected = socket.socket(), socket.create_connection(SERVER)
    calls = [(999, address, 16), (0, address, 16), (connected.fileno(), address, 16)]
    calls += [(client.fileno(), *rest) for rest in [(None, 16), (address, 3), (address, 9999)]]
    return " ".join(errno.errorcode[libc.connect(*call) and ctypes.get_errno()] for call in calls)


def own_descriptors() -> str:
    """A thread whose descriptor is not the one that its process has under that number."""
    decoy = socket.socket()

    def connect_alone() -> None:
        ctypes.CDLL(None).unshare(0x400)
        client = socket.socket()
        os.dup2(client.fileno(), decoy.fileno())
        print(outcome(decoy), client.recv(5).decode(), end=" ")

    thread = threading.Thread(target=connect_alone)
    thread.start()
    thread.join()
    return "decoy " + ("touched" if decoy.getsockname()[1] else "untouched")


def landlocked() -> str:
    """Forbids itself TCP connects, and tries one from a child."""
    libc = ctypes.CDLL(None)
    libc.prctl(38, 1, 0, 0, 0)
    libc.syscall(446, libc.syscall(444, struct.pack("QQ", 0, 2), 16, 0), 0)
    if os.fork():
        os.wait()
        sys.exit()
    return plain()


def unix() -> str:
    return f"{outcome(socket.socket(socket.AF_UNIX), sys.argv[2])} {os.getpid()}"


def unix_server() -> str:
    """Prints the pid of each peer until none has come for half a second."""
    server = socket.create_server(sys.argv[2], family=socket.AF_UNIX)
    peers: list[int] = []
    while select.select([server], [], [], 0.5 if peers else 30)[0]:
        credentials = server.accept()[0].getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        peers.append(struct.unpack("3i", credentials)[0])
    return " ".join(map(str, peers))


print(globals()[sys.argv[1]]())
