# SPDX-License-Identifier: Apache-2.0
"""Takes orders. It ends at once on SIGTERM, so only the runtime can save a request that is in flight."""

import contextlib
import http.server
import json
import os
import signal
import time

import pika
import psycopg2


def visit(ordering):
    """Returns how many orders the table and the queue hold."""
    with (
        contextlib.closing(psycopg2.connect(host="db", user="postgres", dbname="shop", connect_timeout=10)) as database,
        pika.BlockingConnection(pika.ConnectionParameters("mq", virtual_host="orders")) as broker,
    ):
        database.autocommit = True
        cursor, channel = database.cursor(), broker.channel()
        channel.confirm_delivery()
        messages = channel.queue_declare("orders", durable=True).method.message_count
        if ordering:
            cursor.execute("INSERT INTO orders DEFAULT VALUES")
            channel.basic_publish("", "orders", b"an order", pika.BasicProperties(delivery_mode=2))
        cursor.execute("SELECT count(*) FROM orders")
        return {"rows": cursor.fetchone()[0], "messages": messages + ordering}


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        answer = {"version": int(os.environ["VERSION"])}
        if self.path == "/slow":
            time.sleep(1)
        if self.path in ("/order", "/slow", "/count"):
            answer |= visit(ordering=self.path != "/count")
        body = json.dumps(answer).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 128


signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
Server(("", 80), Handler).serve_forever()
