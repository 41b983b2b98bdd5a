"""A loopback HTTP server that records what is sent to it."""

import json
import threading
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    method: str
    path: str
    headers: Message
    content: bytes

    @property
    def json(self):
        return json.loads(self.content) if self.content else None


@dataclass
class Reply:
    status: int
    text: str = ""
    headers: dict = field(default_factory=dict)


class Receiver:
    """Answers with the `replies` queued, then with `status`.

    `requests` holds every request; `received` holds the JSON bodies of those answered with 2xx.
    """

    def __init__(self, status=200):
        self.status = status
        self.replies = []
        self.requests = []
        self.received = []

    def answer(self, request):
        return self.replies.pop(0) if self.replies else Reply(self.status)

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.receiver = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        receiver = self.server.receiver
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, self.headers, content)
        receiver.requests.append(request)
        reply = receiver.answer(request)
        if reply is None:  # hang up without an answer
            return
        if 200 <= reply.status < 300:
            receiver.received.append(request.json)
        text = reply.text.encode()
        self.send_response(reply.status)
        for name, value in {"Content-Length": len(text), **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text)

    do_GET = do_POST

    def log_message(self, *_):
        pass
