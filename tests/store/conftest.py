import uuid

import pytest

from tests.postgres import postgres  # noqa: F401
from tests.store.moto_s3 import MotoS3


@pytest.fixture(scope="session")
def s3():
    server = MotoS3()
    server.start()
    yield server
    server.stop()


SHARED = ["sqlite", "postgresql", "s3"]


def _url(request, tmp_path):
    match request.param:
        case "memory":
            return f"memory://{uuid.uuid4().hex}"
        case "sqlite":
            return f"sqlite:///{tmp_path}/vanir.db"
        case "postgresql":
            return request.getfixturevalue("postgres").new_database()
        case "s3":
            server = request.getfixturevalue("s3")
            request.getfixturevalue("monkeypatch").setenv("AWS_ENDPOINT_URL_S3", server.endpoint)
            return server.new_bucket()


@pytest.fixture(params=["memory", *SHARED])
def url(request, tmp_path):
    return _url(request, tmp_path)


@pytest.fixture(params=SHARED)
def shared_url(request, tmp_path):
    """A store that several processes can open."""
    return _url(request, tmp_path)
