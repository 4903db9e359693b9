"""An HTTP relay on loopback, in front of the tests' own MinIO, that fails in the ways a store does."""

import http.client
import threading
from collections import Counter
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_ERRORS = {
    "busy": (503, "ServiceUnavailable", "The service is unavailable."),
    "full": (507, "XMinioStorageFull", "Storage backend has reached its minimum free drive threshold."),
}


class Gateway(ThreadingHTTPServer):
    def __init__(self, store_port):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.store_port, self.url = store_port, f"http://127.0.0.1:{self.server_port}"
        self.fault = lambda method, path: None
        """Gives `down`, `busy`, `full`, or None for a request that is to succeed."""
        self.refused = Counter()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    @contextmanager
    def failing(self, fault):
        before, self.fault = self.fault, fault
        self.refused.clear()
        try:
            yield
        finally:
            self.fault = before

    def handle_error(self, request, client_address):
        """Clients may hang up at any time."""


class _Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = self.server.fault(self.command, self.path)
        if fault:
            self.server.refused[fault] += 1
        if fault == "down":
            self.close_connection = True
        elif fault:
            status, code, message = _ERRORS[fault]
            content = f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode()
            self._answer(status, [("Content-Length", len(content))], content)
        else:
            with closing(http.client.HTTPConnection("127.0.0.1", self.server.store_port)) as store:
                store.request(self.command, self.path, body, dict(self.headers))
                answer = store.getresponse()
                self._answer(answer.status, answer.getheaders(), answer.read())

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def _answer(self, status, headers, content):
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(*(("Content-Length", len(content)) if name == "Transfer-Encoding" else (name, value)))
        self.end_headers()
        self.wfile.write(content if self.command != "HEAD" else b"")

    def log_message(self, *_):
        pass
