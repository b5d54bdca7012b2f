"""Makes a thousand requests, each on a new connection, and prints how many failed."""

import os
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor


def fails(url: str) -> bool:
    try:
        with urllib.request.urlopen(url) as response:
            return not response.read()
    except urllib.error.URLError:
        return True


with ThreadPoolExecutor(max_workers=10) as pool:
    print(sum(pool.map(fails, [os.environ["URL"]] * 1000)))
