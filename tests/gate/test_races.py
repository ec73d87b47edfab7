"""Many processes, conversations and threads on one database."""

import load
import pytest
import races
from bank import Payments, build
from support.workers import needs_signals

pytestmark = pytest.mark.slow


@needs_signals
def test_processes_that_start_together_and_race_for_each_confirmation_batch_and_key_write_once(database, tmp_path):
    counts = races.race(database, tmp_path, workers=8, confirmations=8)
    assert races.faults(counts, workers=8) == {} and counts["writes"] >= 8 + 2 + 2


async def test_far_more_async_conversations_than_connections_run_at_once(database, tmp_path):
    counts = await load.converse(database, tmp_path, conversations=40, model_seconds=0.1)
    assert (counts["errors"], counts["writes"]) == (0, 40)
    assert counts["open at once"] > 20


@pytest.mark.parametrize("job", [load.turn, load.inbox])
def test_sqlite_does_no_more_work_with_many_threads_stored(tmp_path, job):
    def steps(threads):
        database, counted = str(tmp_path / f"{threads}.db"), []
        with build(database, Payments(tmp_path / "payments")) as mentor:
            assert load.fill(mentor, database, threads) == threads
            mentor.graph.checkpointer.saver.conn.set_progress_handler(lambda: counted.append(1), 1)
            job(mentor)
        return len(counted)

    assert 0 < steps(2000) <= 1.2 * steps(100)
