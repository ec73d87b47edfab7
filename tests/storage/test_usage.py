"""Usage by day, and the budgets that all workers share."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import astuple
from datetime import UTC, date, datetime
from types import SimpleNamespace

import pytest
from support.sql import everything

from mentorgraph import InvalidInput, User
from mentorgraph.storage.opening import open_database
from mentorgraph.storage.usage import admit_message, erase_usage, read_usage, record_usage

SAM, ALEX, OTHER_SAM = ("north", "sam"), ("north", "alex"), ("", "sam")
MAY_1, MAY_2 = date(2030, 5, 1), date(2030, 5, 2)
MIDNIGHT = int(datetime(2030, 5, 1, tzinfo=UTC).timestamp())
DAY = 86_400


@pytest.fixture
def opened(database):
    with closing(open_database(database)) as opened:
        yield opened


def set_clock(database, seconds):
    now = MIDNIGHT + seconds
    database.run("DROP VIEW mentorgraph_clock")
    database.run(f"CREATE VIEW mentorgraph_clock AS SELECT {now} AS now, {now // DAY} AS day")


def use(database, person, **tokens_by_agent):
    counts = {
        agent: SimpleNamespace(model_calls=1, input_tokens=tokens, output_tokens=10, cached_tokens=2)
        for agent, tokens in tokens_by_agent.items()
    }
    record_usage(database.run, person, counts)


def admit(database, key=SAM, messages=None, tokens=None, transaction=True):
    with database.connect(transaction=transaction) as execute:
        return admit_message(execute, key, messages_per_minute=messages, tokens_per_day=tokens)


def rows(database, **filters):
    return [astuple(record) for record in read_usage(database, **filters)]


def test_usage_is_summed_by_day_tenant_and_user(opened):
    set_clock(opened, DAY - 1)
    use(opened, SAM, Orders=100, Cases=200)
    use(opened, SAM, Orders=3_000_000_000)
    use(opened, SAM)
    use(opened, OTHER_SAM, Cases=7)
    set_clock(opened, DAY)
    use(opened, ("", ""), Orders=5)
    other, sam, anonymous = everyone = [
        (MAY_1, None, "sam", 1, 7, 10, 2),
        (MAY_1, "north", "sam", 3, 3_000_000_300, 30, 6),
        (MAY_2, None, None, 1, 5, 10, 2),
    ]
    assert rows(opened) == rows(opened, until=datetime(2030, 5, 2, 1, tzinfo=UTC)) == everyone
    assert rows(opened, user="sam") == rows(opened, until=MAY_2) == [other, sam]
    assert rows(opened, user=User("sam")) == [other]
    assert rows(opened, tenant="north") == [sam]
    assert rows(opened, since=MAY_2) == rows(opened, since=datetime(2030, 5, 2, 23, tzinfo=UTC)) == [anonymous]
    assert rows(opened, agent="Cases", tenant="north") == [(MAY_1, "north", "sam", 1, 200, 10, 2)]
    for name, value in {"since": "2030-05-01", "user": 7, "agent": "a\0"}.items():
        with pytest.raises(InvalidInput, match=name):
            rows(opened, **{name: value})


def test_a_day_is_the_databases_day_in_utc(opened):
    [(now, day)] = opened.run("SELECT now, day FROM mentorgraph_clock")
    assert day == now // DAY and now == pytest.approx(opened.time(), abs=5)


def test_the_minute_slides_and_a_refused_message_is_not_counted(opened):
    for second, wait in [(0, None), (50, None), (59, 1), (60, None), (61, 49), (109, 1), (110, None)]:
        set_clock(opened, second)
        assert admit(opened, messages=2) == wait
    assert admit(opened, messages=1) == 60
    assert admit(opened, OTHER_SAM, messages=1) is None


def test_spent_tokens_refuse_messages_until_midnight(opened):
    set_clock(opened, DAY - 30)
    use(opened, SAM, Orders=40, Cases=40)
    assert admit(opened, tokens=100, messages=1) == 30
    assert admit(opened, tokens=101, messages=1) is None
    assert admit(opened, tokens=100, messages=1) == 60
    assert admit(opened, ALEX, tokens=100) is None
    set_clock(opened, DAY)
    assert admit(opened, tokens=100) is None


def test_without_limits_there_is_no_sql():
    assert admit_message(None, SAM, messages_per_minute=None, tokens_per_day=None) is None


@pytest.mark.parametrize("transaction", [True, False])
def test_workers_that_race_admit_exactly_the_limit(database, transaction):
    with ExitStack() as stack, ThreadPoolExecutor(4) as pool:
        workers = [stack.enter_context(closing(open_database(database))) for _ in range(4)]
        waits = list(pool.map(lambda worker: admit(worker, messages=25, transaction=transaction), workers * 15))
    assert waits.count(None) == 25


def test_old_visitors_do_not_pile_up(opened):
    for minute in range(3):
        set_clock(opened, minute * 61)
        for visitor in range(5):
            admit(opened, ("", f"{minute}.{visitor}"), messages=1)
    assert opened.run("SELECT count(*) FROM mentorgraph_recent_messages") == [(5,)]


def test_erasing_people_keeps_their_tenants_totals(opened, database):
    for second in (0, DAY):
        set_clock(opened, second)
        use(opened, SAM, Orders=100)
    use(opened, ALEX, Orders=1)
    admit(opened, messages=5)
    for person in (SAM, ALEX, SAM):
        with opened.connect(transaction=True) as execute:
            erase_usage(execute, person)
    assert rows(opened) == [(MAY_1, "north", "[erased]", 1, 100, 10, 2), (MAY_2, "north", "[erased]", 2, 101, 20, 4)]
    assert "sam" not in everything(database)
