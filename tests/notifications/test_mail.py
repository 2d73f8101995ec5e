import ssl

import pytest
from aiosmtpd.smtp import AuthResult

from forewarn.notifications.smtp import PASSWORD
from plants import certificate_in, make_plant, night, text_of


def mailing_plant(folder, url, machines=None, **email):
    (folder / "a.csv").write_text("timestamp,flow\n2026-03-01 00:00,1\n")
    return make_plant(
        folder, machines or {"m": {"source": {"url": "a.csv"}}}, email={"to": "a@example.com", "smtp": url, **email}
    )


def test_mail_that_fails_is_kept_and_sent_later_once(tmp_path, mail_server):
    plant = mailing_plant(tmp_path, mail_server.url)
    assert "kept for the next run" in night(plant)["mail_error"]
    mail_server.start()
    assert [night(plant)["mail"] for _ in range(2)] == [["a@example.com"], []]
    assert len(mail_server.messages) == 1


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
