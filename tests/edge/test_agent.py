"""The real agent, a real broker, and releases from a real plant."""

import errno
import json
import shlex
import shutil
import ssl
import subprocess
import sys
from datetime import UTC, datetime
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from forewarn.commands import promotion, review
from forewarn.commands.enrol import enrolment
from forewarn.pipeline.steps.release import release
from forewarn.plant import Plant
from forewarn.stores import channel_of, keys_of, publisher_of
from forewarn_edge.agent import cli, updates
from forewarn_edge.agent.device import Device
from forewarn_edge.agent.engine import ScoringEngine
from forewarn_edge.agent.replay import replay
from forewarn_edge.agent.updates import Updater
from forewarn_edge.broker import PASSWORD
from forewarn_edge.manifest import Manifest, ReleasedModel, ReleaseRejected, public_hex
from plants import certificate_in, compressor_plant, forewarn, make_plant, night, outbox, simulated, text_of, wait_for

MODEL = "c1.leak"
DAY = json.loads(simulated(10)[-1440:].to_json(orient="records", date_format="iso"))


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    plant = compressor_plant(tmp_path_factory.mktemp("plant"), 10, candidates=["aldnet", "trees"], promotion="manual")
    night(plant)
    promotion.promote(plant, MODEL, "2", "ada", "A trial.")
    return plant


@pytest.fixture
def plant(released, tmp_path):
    return Plant.open(shutil.copytree(released.root, tmp_path / "plant"))


@pytest.fixture
def updater(plant, tmp_path):
    device = Device(name="d", machines=["c1"], releases=str(plant.releases), keys=channel_of(plant).latest().keys)
    updater = Updater(tmp_path / "device", device)
    assert updater.pull().number == 1
    return lambda **changes: Updater(tmp_path / "device", device.model_copy(update=changes))


def second_release(plant):
    promotion.promote(plant, MODEL, "1", "ada", "")
    return plant.releases / channel_of(plant).latest().models[MODEL].path


def rewrite(path, change):
    path.write_bytes(change(path.read_bytes()))


def resigned(plant, change):
    manifest = json.loads(channel_of(plant).latest().model_dump_json())
    change(manifest["models"][MODEL])
    signed = Manifest.model_construct(
        **manifest | {"models": {MODEL: ReleasedModel.model_construct(**manifest["models"][MODEL])}}
    )
    (plant.releases / "latest.json").write_bytes(signed.signed(keys_of(plant).held()))


def with_other_scores(plant, bundle):
    onnx = bundle.read_bytes().replace(b'"outputs":[0.', b'"outputs":[1.')
    publisher = publisher_of(plant)
    publisher.publish({MODEL: publisher.add_bundle(onnx, 7, "c1")})


def with_another_key(plant, bundle):
    shutil.rmtree(keys_of(plant).folder)
    keys_of(plant).add()
    release(plant, new_key=True)


SPOILERS = {
    "tampered manifest": (
        lambda plant, _: rewrite(plant.releases / "latest.json", lambda b: b.replace(b'number\\":2', b'number\\":9')),
        "not signed",
    ),
    "truncated manifest": (lambda plant, _: rewrite(plant.releases / "latest.json", lambda b: b[:-30]), "cut short"),
    "tampered bundle": (
        lambda _, bundle: rewrite(bundle, lambda b: b[:500] + bytes([b[500] ^ 1]) + b[501:]),
        "altered",
    ),
    "truncated bundle": (lambda _, bundle: rewrite(bundle, lambda b: b[:-1]), "cut short"),
    "missing bundle": (lambda _, bundle: bundle.unlink(), "cannot be reached"),
    "unreachable": (lambda plant, _: shutil.rmtree(plant.releases), "cannot be reached"),
    "wrongly signed": (with_another_key, "not signed"),
    "a path for a hash": (lambda plant, _: resigned(plant, lambda model: model.update(sha256="../../x")), "malformed"),
    "other scores": (with_other_scores, "does not reproduce"),
}


@pytest.mark.parametrize("name", SPOILERS)
def test_a_bad_release_is_refused_and_the_last_good_one_stays(plant, updater, name):
    spoil, cause = SPOILERS[name]
    spoil(plant, second_release(plant))
    with pytest.raises(ReleaseRejected, match=cause):
        updater().pull()
    assert updater().current().models[0].released.version == 2


def test_an_older_release_is_refused_but_a_rollback_is_a_newer_one(plant, updater):
    second_release(plant)
    updater().pull()
    latest = (plant.releases / "latest.json").read_bytes()
    shutil.copy(plant.releases / "000001.json", plant.releases / "latest.json")
    with pytest.raises(ReleaseRejected, match="not newer"):
        updater().pull()
    (plant.releases / "latest.json").write_bytes(latest)
    promotion.rollback(plant, MODEL, None, "ada", "")
    assert [(each.number, each.models[0].released.version) for each in [updater().pull()]] == [(3, 2)]


@pytest.mark.parametrize("fatal", ["onnx", "json"])
def test_a_kill_in_mid_update_leaves_the_last_good_release(plant, updater, monkeypatch, fatal):
    second_release(plant)

    def write(path, content, write=updates.write_atomically):
        if path.suffix == f".{fatal}":
            path.with_name(f".{path.name}.unfinished").write_bytes(content[:99])
            raise KeyboardInterrupt
        write(path, content)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(updates, "write_atomically", write)
        updater().pull()
    assert (updater().current().number, updater().pull().number) == (1, 2)


def test_an_agent_that_starts_on_a_full_disk_keeps_its_last_good_release(plant, updater, tmp_path, monkeypatch):
    def disk_is_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    second_release(plant)
    monkeypatch.setattr(updates, "write_atomically", disk_is_full)
    device = Device(name="d", machines=["c1"], releases=str(plant.releases), keys=channel_of(plant).latest().keys)
    assert cli._newest_release(tmp_path / "device", device).number == 1


def test_enrolment_takes_the_key_from_the_plant_and_not_from_the_channel(plant):
    (own,), stranger = keys_of(plant).public(), Ed25519PrivateKey.generate()
    forged = channel_of(plant).latest().model_copy(update={"keys": [public_hex(stranger)]})
    (plant.releases / "latest.json").write_bytes(forged.signed([stranger]))
    assert f"--key {own} " in enrolment(plant, ["c1"])


def test_a_new_key_reaches_devices_and_the_old_one_stops_counting(plant, updater):
    (old,) = keys_of(plant).held()
    assert [path.stat().st_mode & 0o777 for path in keys_of(plant).folder.iterdir()] == [0o600]
    forewarn("keys", "rotate", cwd=plant.root)
    assert updater().pull().number == 2
    forewarn("keys", "retire", cwd=plant.root)
    second_release(plant)
    assert updater().pull().number == 3
    (plant.releases / "latest.json").write_bytes(
        channel_of(plant).latest().model_copy(update={"number": 9}).signed([old])
    )
    with pytest.raises(ReleaseRejected, match="not signed"):
        updater().pull()


def test_releases_may_come_from_a_bucket_or_over_https(plant, updater, bucket, tmp_path, monkeypatch):
    second_release(plant)
    bucket.put(str(plant.releases), "plant/releases", recursive=True)
    assert updater(releases="s3://plant/releases").pull().number == 2
    promotion.rollback(plant, MODEL, None, "ada", "")
    certificate, key = certificate_in(tmp_path)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(certificate, key)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=plant.releases)) as server:
        server.socket, url = tls.wrap_socket(server.socket, server_side=True), f"https://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, daemon=True).start()
        with pytest.raises(ReleaseRejected, match="CERTIFICATE_VERIFY_FAILED"):
            updater(releases=url).pull()
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert updater(releases=url).pull().number == 3
        server.shutdown()


def test_one_command_enrols_a_device_and_it_replays_standard_input_without_heavy_libraries(plant, tmp_path):
    edge = [sys.executable, "-X", "importtime", "-m", "forewarn_edge"]
    subprocess.run(
        [*edge, *shlex.split(forewarn("enrol", "c1", cwd=plant.root).stdout)[1:]],
        cwd=tmp_path,
        check=True,
        capture_output=True,
    )
    day = (plant.root / "exports/2026-03-11.csv").read_text()
    done = subprocess.run(
        [*edge, "run", "--replay", "-"], cwd=tmp_path, input=day, text=True, capture_output=True, check=True
    )
    warning = next(event for event in map(json.loads, done.stdout.splitlines()) if event["type"] == "warning")
    assert set(warning) == {
        "type",
        "time",
        "machine",
        "event",
        "probability",
        "uncertainty",
        "sensors",
        "version",
        "release",
    }
    assert not {line.split("|")[-1].strip() for line in done.stderr.splitlines()} & {
        "pandas",
        "torch",
        "forewarn",
        "scipy",
    }


def replayed(updater, records):
    engine = ScoringEngine(allowance=90, live=False, scores=True)
    engine.switch(updater().current())
    return list(
        replay(engine, "c1", (each if isinstance(each, str) else json.dumps(each) for each in records))
    ), engine.counts


def test_junk_is_counted_and_changes_no_score(updater):
    def at(row, time):
        return DAY[row] | {"timestamp": time}

    junk = [at(0, "2026-09-01T00:00"), at(0, "2099-01-01T00:00"), "{", "[1]", {"BOV": 3}, at(0, "soon"), DAY[5]]
    events, counts = replayed(updater, [junk[0], *DAY[:99], *junk, DAY[100], DAY[99], *DAY[101:300]])
    assert events == replayed(updater, DAY[:300])[0]
    assert [counts[kind] for kind in ("accepted", "absurd", "malformed", "late")] == [300, 3, 4, 1]


def test_a_missing_sensor_is_never_a_quiet_all_is_well(updater):
    events, _ = replayed(updater, [row | {"IGV": None} if 600 <= place < 900 else row for place, row in enumerate(DAY)])
    blind = [event for event in events if event["type"] != "score" and "T10:10" <= event["time"][10:] < "T15:00"]
    assert {event["type"] for event in blind} <= {"cannot_judge", "warning"}
    assert {"IGV"} == {name for event in blind for name in event["missing"]}


def test_a_swap_under_load_a_refusal_and_a_restart_drop_no_reading(plant, broker, agent):
    agent.enrol(plant, "c1", broker.start()).start()
    sender = Thread(target=broker.send, args=("c1", DAY[:1000], 1))
    sender.start()
    agent.wait_for_readings(10)
    second_release(plant)
    wait_for(lambda: agent.status()["release"] == 2)
    sender.join()
    (plant.releases / "latest.json").write_text("{}")
    wait_for(lambda: "forewarn_release_refused 1.0" in agent.get("/metrics"))
    agent.wait_for_readings(1000)
    agent.stop()
    broker.send("c1", DAY[1000:])
    agent.start().wait_for_readings(440)
    agent.stop()
    scores = agent.events("score")
    assert [event["time"][:19] for event in scores] == [row["timestamp"][:19] for row in DAY]
    assert (scores[0]["release"], scores[-1]["release"]) == (1, 2)


def test_a_restart_keeps_the_past_that_windows_need(plant, broker, agent, updater):
    agent.enrol(plant, "c1", broker.start())
    for rows in (DAY[:700], DAY[700:]):
        agent.start()
        broker.send("c1", rows)
        agent.wait_for_readings(len(rows))
        agent.stop()
    undisturbed = [event["probability"] for event in replayed(updater, DAY)[0] if event["type"] == "score"]
    assert [event["probability"] for event in agent.events("score")] == pytest.approx(undisturbed, abs=1e-6)


def test_warnings_wait_on_disk_while_the_broker_is_away(plant, broker, agent):
    agent.enrol(plant, "c1", broker.start(), allowance=86_400).start()  # so nothing is scored until it stops
    heard = broker.listen("c1")
    broker.send("c1", DAY)
    agent.wait_for_readings(len(DAY))
    broker.stop()
    agent.stop()
    warnings = agent.events("warning")
    assert heard == [] and len(warnings) > 5
    broker.start()
    agent.start()
    wait_for(lambda: [event for event in heard if event["type"] == "warning"] == warnings)


def test_the_broker_may_want_tls_and_a_login(plant, broker, agent, tmp_path):
    certificate, key = certificate_in(tmp_path)
    subprocess.run(["mosquitto_passwd", "-c", "-b", tmp_path / "users", "line", "secret"], check=True)
    broker.start(f"certfile {certificate}", f"keyfile {key}", f"password_file {tmp_path / 'users'}")
    broker.url = f"mqtts://line@127.0.0.1:{broker.port}"
    agent.enrol(plant, "c1", broker).start(**{PASSWORD: "secret", "SSL_CERT_FILE": str(certificate)})
    assert agent.status()["connected"]


def test_the_plant_learns_what_runs_where(plant, broker, agent):
    agent.enrol(plant, "c1", broker.start()).start()
    agent.stop()
    rewrite(second_release(plant), lambda content: content[:-1])
    agent.start()
    wait_for(lambda: agent.status()["refusal"])
    agent.stop()
    config = json.loads((plant.root / "forewarn.yaml").read_text())
    plant = make_plant(plant.root, config["machines"], broker=broker.url)
    overview = review.overview(plant)[MODEL]
    assert (overview["champion"], overview["devices"]) == (1, {"line-1": 2})
    assert review.on_devices(plant, MODEL, datetime.now(UTC)) == {"line-1": 2}
    night(plant)
    assert "Device line-1 still runs release 1" in text_of(outbox(plant)[-1])
