from benchmarks.kills import kill_run


def test_every_acknowledged_write_is_there_once_after_a_kill(store, purchases):
    outcome = kill_run(store, str(purchases["date"].max().date()), kills=1, clients=8, seconds=0.5)
    assert outcome.acknowledged >= 16
    assert (outcome.lost, outcome.doubled, outcome.stale_lists) == (0, 0, 0)
    assert outcome.different_lists == 0
