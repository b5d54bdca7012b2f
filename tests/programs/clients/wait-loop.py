"""Waits for a server the way people write it: a refusal is expected, and a time-out is not."""
import sys
import time

if sys.argv[1] == "httpx":
    import httpx

    client = httpx.Client(timeout=httpx.Timeout(10, connect=0.7))
    refusal, ask = httpx.ConnectError, lambda: client.get("http://127.0.0.1:7000/")
else:
    import redis

    client = redis.Redis("127.0.0.1", 7000, socket_connect_timeout=0.7)
    refusal, ask = redis.ConnectionError, client.ping

for _ in range(100):
    try:
        ask()
        sys.exit(0)
    except refusal:
        print("refused")
        time.sleep(0.2)
sys.exit(1)
