"""moto's S3 on loopback, which keeps its objects while it is stopped."""

import threading
import uuid

import boto3
from moto.server import create_backend_app
from werkzeug.serving import WSGIRequestHandler, make_server

from tests.support import free_port


class _Quiet(WSGIRequestHandler):
    def log(self, *_):
        pass


class MotoS3:
    """One thread serves it, as moto's conditional writes are not atomic and S3's are."""

    def __init__(self):
        self._port, self._app = free_port(), create_backend_app("s3")
        self.endpoint = f"http://127.0.0.1:{self._port}"

    def start(self):
        self._server = make_server("127.0.0.1", self._port, self._app, request_handler=_Quiet)
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    def client(self):
        return boto3.Session("testing", "testing", region_name="us-east-1").client(
            "s3", endpoint_url=self.endpoint
        )

    def new_bucket(self):
        self.client().create_bucket(Bucket=(bucket := uuid.uuid4().hex))
        return f"s3://{bucket}/vanir"
