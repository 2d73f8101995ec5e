"""Messages that wait."""

from forewarn_edge.agent import spool
from forewarn_edge.agent.problems import Problems
from forewarn_edge.agent.spool import Spool


def test_the_oldest_are_dropped_past_the_cap_and_the_rest_outlast_a_restart(tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "MOST", 3)
    waiting = Spool(tmp_path / "spool.db", Problems())
    assert [waiting.add("topic", text) for text in "abcde"] == [0, 0, 0, 1, 1]
    waiting.remove([waiting.waiting()[1][0]])
    assert [text for _, (_, text) in Spool(tmp_path / "spool.db", Problems()).waiting()] == ["c", "e"]


def test_a_damaged_spool_is_set_aside(tmp_path):
    (tmp_path / "spool.db").write_bytes(b"not a database" * 100)
    Spool(tmp_path / "spool.db", Problems()).add("topic", "payload")
    assert (tmp_path / "spool.damaged").exists() and len(Spool(tmp_path / "spool.db", Problems())) == 1
