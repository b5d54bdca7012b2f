"""For each line of HOST and SSLMODE on its input, logs in to PostgreSQL once, with psycopg2."""
import os
import sys
import threading

import psycopg2


def say(words):
    os.write(1, f"psycopg2 {words}\n".encode())


def log_in(host, mode):
    try:
        connection = psycopg2.connect(host=host, sslmode=mode)
        connection.cursor().execute("select 1")
        connection.close()
        say("ends well")
    except psycopg2.Error as error:
        say(f"ends badly: {host} {mode}: {error}")


for line in sys.stdin:
    threading.Thread(target=log_in, args=line.split()).start()
