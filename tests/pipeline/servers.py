"""Servers on loopback that answer as a web site, Azure, Google Cloud Storage or Hugging Face would."""

import base64
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MONDAY, TUESDAY = "Mon, 01 Jan 2024 00:00:00 GMT", "Tue, 02 Jan 2024 00:00:00 GMT"


@contextmanager
def serving(answer):
    """Yields the server's URL. `answer` takes the request, and gives a status, headers and a body."""

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, headers, body = answer(self)
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            for name, value in ({"Content-Length": len(body)} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = do_CONNECT = respond

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None  # clients may hang up at any time
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def options_for(site):
    """Every store's client goes to `site`, with dummy credentials or none."""
    key = base64.b64encode(b"dummy").decode()
    azure = f"DefaultEndpointsProtocol=http;AccountName=me;AccountKey={key};BlobEndpoint={site}/me;"
    return {
        "s3": {"endpoint_url": site, "key": "dummy", "secret": "dummy"},
        "gs": {"endpoint_url": site, "token": "anon", "project": "dummy"},
        "abfs": {"connection_string": azure},
        "hf": {"endpoint": site, "token": False},
    }
