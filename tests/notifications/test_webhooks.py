"""Webhooks, against a server on loopback. Slack's and Teams' own hosts are never called."""

import json
import logging
import ssl
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from threading import Thread

import pytest

from forewarn.config.notifications import Webhook
from forewarn.errors import ForewarnError, UsageError
from forewarn.notifications.webhooks import try_webhook
from forewarn.pipeline.steps import email
from forewarn.results import Problem, RunState, ValidationResult
from forewarn_edge.webhooks import _service
from plants import certificate_in, free_port, make_plant

SECRET, HOSTILE = "s3cretT0ken", "<!channel> <at>all</at> [here](http://127.0.0.1/)"
SERIALS = count(1)


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.server.status == 200:
            self.server.posts.append((self.path, body))
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(b"ok")

    def do_HEAD(self):
        self.server.posts.append((self.path, self.headers["Authorization"]))
        self.send_error(404)

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.posts, server.status, server.address = [], 200, f"127.0.0.1:{server.server_port}"
        server.start = Thread(target=server.serve_forever, args=[0.01], daemon=True).start
        yield server
        server.shutdown()


def night(folder, *troubled, webhooks="hook", **keys):
    machines, serial = {name: {"source": {"url": name}} for name in "mn"}, next(SERIALS)
    result = RunState(
        validated=dict.fromkeys(machines, ValidationResult(rows=serial, newest=serial, serial=serial, files=1)),
        problems=[Problem(step="validate", machine=name, kind="odd", message=HOSTILE, since=0) for name in troubled],
    )
    return email.run(make_plant(folder, machines, webhooks=webhooks, **keys), result, "").summary


def test_a_program_hears_once_of_each_start_and_end_on_its_machines(tmp_path, receiver, monkeypatch):
    receiver.start()
    monkeypatch.setenv("FOREWARN_WEBHOOK_HOOK", f"http://{receiver.address}/orders?token={SECRET}")
    webhooks = [{"name": "hook", "machines": "m"}]
    item = night(tmp_path, "m", "n", webhooks=webhooks).open[0]
    for troubled in ("mn", "", ""):
        night(tmp_path, *troubled, webhooks=webhooks)
    assert {path for path, _ in receiver.posts} == {f"/orders?token={SECRET}"}
    assert [[body[key] for key in ("event", "id", "machine", "kind", "since")] for _, body in receiver.posts] == [
        [event, item.id, "m", "odd", item.since] for event in ("opened", "ended")
    ]
    assert HOSTILE in receiver.posts[0][1]["message"]


def test_a_webhook_that_is_down_is_an_item_loses_nothing_and_leaks_no_secret(tmp_path, receiver, monkeypatch, caplog):
    receiver.start()
    caplog.set_level(logging.INFO)
    summaries = [night(tmp_path, "m")]
    for url in (f"nonsense://{SECRET}", f"http://{receiver.address}/{SECRET}"):
        monkeypatch.setenv("FOREWARN_WEBHOOK_HOOK", url)
        receiver.status = 503
        summaries.append(night(tmp_path))
    for summary, reason in zip(summaries, ["is not set", "neither a web address", "HTTP status 503"], strict=True):
        assert reason in summary.mail_error and summary.open[0].kind == "webhook_down" and summary.mail
    receiver.status = 200
    assert night(tmp_path).open == []
    assert [body["event"] for _, body in receiver.posts] == ["opened", "ended"]
    assert SECRET not in f"{summaries}{caplog.text}"
    assert not any(SECRET.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_a_webhook_hears_that_mail_is_down(tmp_path, receiver, mail_server, monkeypatch):
    receiver.start()
    monkeypatch.setenv("FOREWARN_WEBHOOK_HOOK", f"http://{receiver.address}/")
    for _ in range(2):
        night(tmp_path, email={"to": "a@example.com", "smtp": mail_server.url})
    assert [(body["kind"], body["event"]) for _, body in receiver.posts] == [("mail_down", "opened")]


@pytest.mark.parametrize("service", ["slack", "teams"])
def test_names_stay_text_in_a_chat(tmp_path, receiver, monkeypatch, service):
    if service == "slack":
        monkeypatch.setattr("apprise.plugins.slack.NotifySlack.webhook_url", f"http://{receiver.address}/services")
        url = f"slack://T1JJ3T3L2/A1BRTD4JD/{SECRET}"
    else:
        certificate, key = certificate_in(tmp_path)
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(certificate, key)
        receiver.socket = tls.wrap_socket(receiver.socket, server_side=True)
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificate))
        url = f"workflows://{receiver.address}/flow/{SECRET}"
    receiver.start()
    monkeypatch.setenv("FOREWARN_WEBHOOK_HOOK", url)
    assert night(tmp_path, "m").mail_error is None
    ((path, body),) = receiver.posts
    text = json.dumps(body, ensure_ascii=False)
    assert SECRET in path and "Odd (Forewarn, m)" in text and "channel" in text
    assert not any(markup in text for markup in ("<!", "<at>", "](", "mention", "github"))


def test_the_addresses_that_slack_and_teams_give_out_are_recognised():
    """Only parsed."""
    slack = "https://hooks.slack.com/services/T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ"
    teams = (
        "https://prod-1.westus.logic.azure.com:443/workflows/ab12/triggers/manual/paths/invoke?api-version=1&sig=abc"
    )
    assert [type(_service(url)).__name__ for url in (slack, teams)] == ["NotifySlack", "NotifyWorkflows"]


@pytest.mark.parametrize(
    ("webhooks", "message"),
    [
        (f"http://127.0.0.1/{SECRET}", "The URL is a secret"),
        ({"name": "hook", "url": "x"}, "unknown key `url`"),
        ({"name": "hook", "machines": "x"}, "no machine `x`"),
    ],
)
def test_a_wrong_webhook_is_refused_without_quoting_its_url(tmp_path, webhooks, message):
    with pytest.raises(UsageError, match=message) as error:
        night(tmp_path, webhooks=webhooks)
    assert SECRET not in str(error.value)


def test_a_webhook_is_tried_without_a_post_or_its_secret(receiver, monkeypatch):
    receiver.start()
    webhook = Webhook(name="hook")
    monkeypatch.setenv(webhook.variable, f"http://me:{SECRET}@{receiver.address}/{SECRET}?token={SECRET}")
    try_webhook(webhook)
    assert receiver.posts == [("/", None)]
    for url, cause in [
        ("", "not set"),
        (f"nonsense/{SECRET}", "neither a web address"),
        (f"http://127.0.0.1:{free_port()}/{SECRET}", "connection failed"),
    ]:
        monkeypatch.setenv(webhook.variable, url)
        with pytest.raises(ForewarnError, match=cause) as refusal:
            try_webhook(webhook)
        assert SECRET not in str(refusal.value)
