import os
import ssl
from email.message import EmailMessage

import pytest
from aiosmtpd.smtp import AuthResult
from typer.testing import CliRunner

from forewarn.cli import app
from forewarn.commands.status import status
from forewarn.config.notifications import Email
from forewarn.errors import ForewarnError
from forewarn.notifications.mail_queue import MailQueue
from forewarn.notifications.smtp import PASSWORD, try_server
from plants import certificate_in, make_plant, night, text_of


def mailing_plant(folder, url, machines=None, **email):
    (folder / "a.csv").write_text("timestamp,flow\n2026-03-01 00:00,1\n")
    return make_plant(
        folder, machines or {"m": {"source": {"url": "a.csv"}}}, email={"to": "a@example.com", "smtp": url, **email}
    )


def test_mail_that_fails_is_kept_and_sent_later_once(tmp_path, mail_server):
    plant = mailing_plant(tmp_path, mail_server.url)
    assert "kept for the next run" in night(plant)["mail_error"]
    assert [item.kind for item in status(plant).items] == ["mail_down"]
    assert CliRunner().invoke(app, ["run", "--plant", str(tmp_path)]).exit_code == 1
    mail_server.start()
    assert [night(plant)["mail"] for _ in range(2)] == [["a@example.com"], []]
    assert len(mail_server.messages) == 1 and status(plant).items == []


def test_on_change_is_silent_on_a_quiet_night_and_each_machine_has_its_own_readers(tmp_path, mail_server):
    machines = {"fine": {"source": {"url": "a.csv"}, "notify": "fine@example.com"}}
    night(mailing_plant(tmp_path, mail_server.start().url, machines, when="on_change"))
    assert mail_server.messages == []
    machines["lost"] = {"source": {"url": "none.csv"}, "notify": "lost@example.com"}
    night(mailing_plant(tmp_path, mail_server.url, machines, when="on_change"))
    assert {mail["To"]: "fine" in text_of(mail) for mail in mail_server.messages} == {
        "a@example.com": True,
        "lost@example.com": False,
    }


@pytest.mark.parametrize("scheme", ["smtp", "smtps"])
def test_the_certificate_is_checked_before_the_password_is_sent(tmp_path, mail_server, monkeypatch, scheme):
    (certificate, key), logins = certificate_in(tmp_path), []
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(certificate, key)
    mail_server.start(
        authenticator=lambda *session: logins.append(tuple(session[-1])) or AuthResult(success=True),
        **({"tls_context": tls} if scheme == "smtp" else {"ssl_context": tls, "auth_require_tls": False}),
    )
    monkeypatch.setenv(PASSWORD, "hunter2")
    plant = mailing_plant(tmp_path, f"{scheme}://me%40works@127.0.0.1:{mail_server.port}")
    assert "CERTIFICATE_VERIFY_FAILED" in night(plant)["mail_error"] and logins == []
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert night(plant)["mail"] == ["a@example.com"] and logins == [(b"me@works", b"hunter2")]
    assert not any(b"hunter2" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


@pytest.fixture
def picky(mail_server):
    """A server that gives the reply in `refusals` for a sender, a recipient or a subject, and notes who got what."""
    mail_server.refusals, mail_server.delivered, mail_server.raw = {}, [], []

    async def handle_MAIL(server, session, envelope, address, options):
        envelope.mail_from = None if address in mail_server.refusals else address
        return mail_server.refusals.get(address, "250 OK")

    async def handle_RCPT(server, session, envelope, address, options):
        if address not in mail_server.refusals:
            envelope.rcpt_tos.append(address)
        return mail_server.refusals.get(address, "250 OK")

    async def handle_DATA(server, session, envelope, store=mail_server.handle_DATA):
        await store(server, session, envelope)
        subject = mail_server.messages[-1]["Subject"]
        if subject not in mail_server.refusals:
            mail_server.delivered += [f"{subject}>{address[0]}" for address in envelope.rcpt_tos]
            mail_server.raw.append(envelope.content)
        return mail_server.refusals.get(subject, "250 OK")

    mail_server.handle_MAIL, mail_server.handle_RCPT, mail_server.handle_DATA = handle_MAIL, handle_RCPT, handle_DATA
    return mail_server.start(enable_SMTPUTF8=False)


def send(folder, server, *subjects, to=("a@example.com",), sender="f@example.com"):
    """Queue a message for each subject, and send all that waits. Returns the kinds of the errors."""
    queue = MailQueue(folder / "unsent", folder / "outbox", Email(to=list(to), smtp=server.url, **{"from": sender}), to)
    for subject in subjects:
        message = EmailMessage()
        message["Subject"], message["From"], message["To"] = subject, sender, ", ".join(to)
        message.set_content("Grüße")  # in 8 bits, as it may have waited since an earlier release
        queue.add(subject, message)
        os.utime(queue.folder / f"{subject}.eml")
    return sorted(kind for kind, _ in queue.send_all().errors)


def test_a_refused_sender_loses_nothing_and_correcting_it_helps(tmp_path, picky):
    picky.refusals["wrong@example.com"] = "550 Not your address"
    assert send(tmp_path, picky, "1", "2", sender="wrong@example.com") == ["mail_refused"]
    assert send(tmp_path, picky) == [] and picky.delivered == ["1>a", "2>a"]
    assert picky.messages[0]["From"] == "f@example.com"


def test_a_refused_message_blocks_no_other_and_is_set_aside_once_a_later_one_is_through(tmp_path, picky):
    picky.refusals["1"] = "554 Looks like spam"
    assert send(tmp_path, picky, "1") == ["mail_refused"]
    assert send(tmp_path, picky, "2") == [] and picky.delivered == ["2>a"]
    assert [path.relative_to(tmp_path).as_posix() for path in tmp_path.glob("*/*")] == ["outbox/1.eml"]


def test_a_deferred_recipient_gets_it_later_and_the_others_only_once(tmp_path, picky):
    both = ("a@example.com", "Bea <b@example.com>")
    picky.refusals["b@example.com"] = "450 Greylisted"
    assert send(tmp_path, picky, "1", to=both) == send(tmp_path, picky, "2", to=both) == ["mail_deferred"]
    picky.refusals.clear()
    assert send(tmp_path, picky, to=both) == send(tmp_path, picky, to=both) == []
    assert picky.delivered == ["1>a", "2>a", "1>b", "2>b"] and not list(tmp_path.glob("*/*"))


def test_mail_to_a_wrong_address_reaches_the_corrected_one(tmp_path, picky):
    picky.refusals["typo@example.com"] = "550 No such user"
    assert send(tmp_path, picky, "1", to=["typo@example.com"]) == ["address_refused"]
    assert send(tmp_path, picky) == [] and picky.delivered == ["1>a"]


def test_only_seven_bits_go_over_the_wire(tmp_path, picky):
    assert send(tmp_path, picky, "1", to=["Jörg <j@müller.example>", "ü@example.com"]) == ["address_refused"]
    plant = make_plant(
        tmp_path,
        {"Prüfstand": {"source": {"url": "ä"}}},
        plant="Köln",
        email={"to": "a@example.com", "smtp": picky.url},
    )
    assert night(plant)["mail_error"] is None
    assert [content.isascii() for content in picky.raw] == [True, True]
    assert text_of(picky.messages[0]).strip() == "Grüße"
    assert "Köln" in picky.messages[1]["Subject"] and "Prüfstand" in text_of(picky.messages[1], "html")


@pytest.mark.parametrize("password", ["hunter2", "Paßwort"])
def test_a_wrong_password_is_named_without_being_shown(mail_server, monkeypatch, password):
    def check(*session):
        return AuthResult(success=session[-1].password == password.encode(), handled=False)

    url = mail_server.start(authenticator=check, auth_require_tls=False).url.replace("//", "//me@")
    monkeypatch.setenv(PASSWORD, password)
    try_server(url)
    monkeypatch.setenv(PASSWORD, f"not {password}")
    with pytest.raises(ForewarnError, match="535") as error:
        try_server(url)
    assert password not in str(error.value)
