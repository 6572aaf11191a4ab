"""A real `sba serve` in its own process, and a client that can misbehave."""

import http.client
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import pytest

HOST = "127.0.0.1"
KEY = "open-sesame"
MARKUP = "<img src=x onerror=alert(1)> &amp; </script>"
READY_MADE = "base-2"


def sba_command(*arguments, prelude=""):
    code = f"from sba_infer.cli import main\n{prelude}\nmain()"
    return [sys.executable, "-c", code, *map(str, arguments)]


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: Any


def read_reply(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return _reply(response)


def _reply(response):
    body = response.read().decode()
    if response.headers["content-type"] == "application/json":
        body = json.loads(body)
    return Reply(response.status, response.headers, body)


def until(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def workers_of(process):
    children = psutil.Process(process.pid).children()
    return [child for child in children if "--multiprocessing-fork" in child.cmdline()]


@contextmanager
def suspended(*processes):
    for process in processes:
        process.suspend()
        until(lambda process=process: process.status() == psutil.STATUS_STOPPED)
    try:
        yield
    finally:
        for process in processes:
            process.resume()


class Server:
    def __init__(self, process, log, key):
        self.process, self._log = process, log
        self.headers = {"content-type": "application/json"}
        if key:
            self.headers["authorization"] = f"Bearer {key}"
        until(lambda: "Serving" in self.log or process.poll() is not None)
        found = re.search(rf"http://{HOST}:(\d+)", self.log)
        assert found, self.log
        self.url, self.port = found[0], int(found[1])

    @property
    def log(self):
        return self._log.read_text("utf-8", "replace")

    def ask(self, method, path, body=None, **headers):
        """A dict goes as JSON, bytes as they are, and a list of bytes in chunks."""
        headers = self.headers | {name.replace("_", "-"): v for name, v in headers.items()}
        with closing(http.client.HTTPConnection(HOST, self.port, timeout=60)) as connection:
            body = json.dumps(body) if isinstance(body, dict) else body
            connection.request(method, path, body, {k: v for k, v in headers.items() if v})
            return _reply(connection.getresponse())

    def get(self, path):
        return self._answer("GET", path)

    def post(self, path, **body):
        return self._answer("POST", path, body)

    def metric(self, name):
        found = re.search(rf"^{re.escape(name)} (\S+)$", self.get("/metrics"), re.MULTILINE)
        return float(found[1]) if found else 0

    def connect(self):
        return socket.create_connection((HOST, self.port), timeout=60)

    def begin(self, path, size):
        """A connection whose request the server has accepted, and whose body is yet to be sent."""
        connection = self.connect()
        headers = self.headers | {"host": HOST, "content-length": size, "expect": "100-continue"}
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        connection.sendall(f"POST {path} HTTP/1.1\r\n{lines}\r\n".encode())
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        return connection

    def workers(self):
        return workers_of(self.process)

    def is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.port)) == 0

    def _answer(self, *request):
        reply = self.ask(*request)
        assert reply.status == 200, reply.body
        return reply.body


@contextmanager
def serving(bundle, *options, key=None, prelude=""):
    pytest.importorskip("sba_infer.service.server", reason="the serve extra is not installed")
    with tempfile.TemporaryDirectory() as folder, (log := Path(folder, "log")).open("w") as file:
        environment = {k: v for k, v in os.environ.items() if k != "SBA_API_KEY"}
        environment |= {"TMPDIR": folder} | ({"SBA_API_KEY": key} if key else {})
        command = sba_command("serve", bundle, "--port", 0, *options, prelude=prelude)
        process = subprocess.Popen(command, stderr=file, env=environment)
        try:
            yield (server := Server(process, log, key))
        finally:
            process.terminate()
            try:
                process.wait(60)
            finally:
                process.kill()
        assert "Traceback" not in server.log
