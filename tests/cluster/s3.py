"""A moto S3 server on loopback that records requests, and fails when it is told to."""

import logging
import threading
import uuid

from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

KEY_ID, SECRET = "AKIACANARYKEYID00000", "canary-secret-that-must-not-be-written"
CREDENTIALS = {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET}
INTERNAL_ERROR, SLOW_DOWN = ("500", "InternalError"), ("503", "ServiceUnavailable")


class S3:
    def __init__(self):
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self.bucket = f"s3://{uuid.uuid4().hex}"
        self.served = []  # (method, key) of each request that got through
        self.intercept = lambda method, key, client_port: None  # may return an error to answer
        self._moto = DomainDispatcherApplication(create_backend_app)
        self.port = 0
        self.start()

    @property
    def settings(self):
        """All that a client needs but credentials."""
        endpoint = f"http://127.0.0.1:{self.port}"
        return {"AWS_ENDPOINT_URL": endpoint, "AWS_DEFAULT_REGION": "us-east-1"}

    def start(self):
        self._server = make_server("127.0.0.1", self.port, self._serve, threaded=True)
        self.port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def stop(self):
        """Connections are refused until `start`. The objects stay."""
        self._server.shutdown()
        self._server.server_close()

    def _serve(self, request, respond):
        method, key = request["REQUEST_METHOD"], request["PATH_INFO"][1:].partition("/")[2]
        if error := self.intercept(method, key, int(request["REMOTE_PORT"])):
            status, code = error
            respond(f"{status} {code}", [("Content-Type", "application/xml")])
            return [f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode()]
        answer = self._moto(request, respond)
        self.served.append((method, key))
        return answer
