"""Messages that wait."""

import sqlite3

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


def test_what_a_full_disk_kept_from_the_file_is_written_once_there_is_room(tmp_path, monkeypatch):
    def on_a_full_disk(path, connect=sqlite3.connect):
        (database := connect(path)).execute("PRAGMA max_page_count = 2")
        return database

    waiting = Spool(tmp_path / "spool.db", problems := Problems())
    waiting.add("topic", "taken")
    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", on_a_full_disk)
        waiting.add("topic", "x" * 9000)
        waiting.remove([1])
        assert "disk is full" in problems.now["spool.db"] and len(waiting) == 1
    waiting.mend()
    assert (Spool(tmp_path / "spool.db", Problems()).waiting(), problems.now) == (waiting.waiting(), {})
