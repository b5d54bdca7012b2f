"""Makes COUNT requests of port 8000 at a steady pace, to each PATH in turn. Prints how many failed."""
import http.client
import pathlib
import sys
import time
from concurrent.futures import ThreadPoolExecutor


def fails(path):
    connection = http.client.HTTPConnection("127.0.0.1", 8000, timeout=5)
    try:
        connection.request("GET", path)
        return connection.getresponse().status != 200
    except OSError:
        return True
    finally:
        connection.close()


count, paths = int(sys.argv[1]), sys.argv[2:]
with ThreadPoolExecutor(count) as pool:
    results = []
    for number in range(count):
        results.append(pool.submit(fails, paths[number % len(paths)]))
        if number == 4:
            pathlib.Path("requesting").touch()
        time.sleep(0.04)
print(sum(result.result() for result in results))
