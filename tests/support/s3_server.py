"""An S3 server on 127.0.0.1, which records its requests and can be told to refuse some."""

import threading
from contextlib import contextmanager

from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import WSGIRequestHandler, make_server

PAGE = 3
"""The most keys that one listing gives."""
REFUSAL = b"<Error><Code>%s</Code><Message>The test refuses this request.</Message></Error>"
STATUSES = {"AccessDenied": "403 Forbidden", "SlowDown": "503 Slow Down"}


class Quiet(WSGIRequestHandler):
    def log(self, *_):
        pass


class S3Server:
    def __init__(self):
        self._app = DomainDispatcherApplication(create_backend_app)
        self._server = make_server("127.0.0.1", 0, self, threaded=True, request_handler=Quiet)
        self.requests = []
        self.refusal_of = lambda method, path: None
        """Gives the code of an error in `STATUSES`, or None to answer."""

    @property
    def options(self):
        """With the keys and the region given, the client looks for them nowhere else."""
        return {
            "endpoint_url": f"http://127.0.0.1:{self._server.server_port}",
            "key": "made-up",
            "secret": "made-up",
            "client_kwargs": {"region_name": "eu-west-1"},
            "config_kwargs": {"retries": {"max_attempts": 0}, "proxies": {}},
        }

    def __call__(self, environ, start_response):
        method, path, query = environ["REQUEST_METHOD"], environ["PATH_INFO"], environ["QUERY_STRING"]
        self.requests.append((method, path, query))
        code = self.refusal_of(method, path)
        if code:
            environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
            start_response(STATUSES[code], [("Content-Type", "application/xml")])
            return [REFUSAL % code.encode()]
        if "list-type" in query and "max-keys" not in query:
            environ["QUERY_STRING"] += f"&max-keys={PAGE}"
        return self._app(environ, start_response)

    @contextmanager
    def running(self):
        thread = threading.Thread(target=self._server.serve_forever, daemon=True)
        thread.start()
        try:
            yield self
        finally:
            self._server.shutdown()
            thread.join()
