import os
from email import message_from_bytes, policy
from pathlib import Path

import pytest
from hypothesis import settings

from forewarn.telemetry import disable_telemetry

disable_telemetry()
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="test",
    AWS_SECRET_ACCESS_KEY="test",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
    OMP_NUM_THREADS="1",  # two test processes share the cores
)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """In CI, a test that skips for a missing program or data set fails. Skips inside libraries' own checks may stay."""
    report = yield
    if os.environ.get("CI") and report.skipped and "site-packages" not in str(report.longrepr[0]):
        report.outcome, report.longrepr = "failed", f"This test may not skip in CI. {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session")
def real_data():
    if "FOREWARN_DATA" not in os.environ:
        pytest.skip("set FOREWARN_DATA to the folder of real machine data")
    return Path(os.environ["FOREWARN_DATA"]).resolve()


@pytest.fixture
def bucket(monkeypatch):
    """A real S3 server on loopback, with the bucket `plant`."""
    import s3fs
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.get_host_and_port()[1]}")
    s3fs.S3FileSystem.clear_instance_cache()
    storage = s3fs.S3FileSystem(use_listings_cache=False)
    storage.mkdir("plant")
    yield storage
    storage.rm("plant", recursive=True)
    s3fs.S3FileSystem.clear_instance_cache()
    server.stop()


class MailServer:
    """A real SMTP server on loopback."""

    def __init__(self):
        from plants import free_port

        self.port, self.messages, self._controller = free_port(), [], None
        self.url = f"smtp://127.0.0.1:{self.port}"

    def start(self, **options):
        from aiosmtpd.controller import Controller

        self._controller = Controller(self, hostname="127.0.0.1", port=self.port, **options)
        self._controller.start()
        return self

    def stop(self):
        if self._controller:
            self._controller.stop()

    async def handle_DATA(self, server, session, envelope):
        self.messages.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"


@pytest.fixture
def mail_server():
    """Not yet started."""
    server = MailServer()
    yield server
    server.stop()
