"""Tiny commits that wait together share a transaction, and still stand or fail alone."""

import threading

import pytest

DAYS = [f"2026-01-{day:02}" for day in range(2, 18)]


@pytest.fixture
def at_once(project, server):
    """Gives a daily model whose first slice is stored, and whose other replies all leave at the same moment."""

    def make(row_for):
        together = threading.Barrier(len(DAYS))

        def answer(request):
            day = request.query["day"]
            if day in DAYS:
                together.wait(60)
            return [row_for(day)]

        project.write("ondatra.yaml", "hosts: {127.0.0.1: {concurrency: 32}}")
        project.write(
            "models/daily.yaml",
            f"""
            kind: partition
            partition_by: day
            every: day
            source: rest
            config:
              url: {server.route("/days", answer)}
              params: {{day: "{{partition_date}}"}}
            """,
        )
        project.run("--date", "2026-01-01")
        return project.api.run(start_date=DAYS[0], end_date=DAYS[-1])

    return make


def test_each_has_its_rows_its_record_and_its_place_in_the_ledger(project, at_once):
    results = at_once(lambda day: {"n": int(day[-2:])})
    assert [(result.status, result.rows) for result in results] == [("ok", 1)] * len(DAYS)
    assert project.rows("SELECT n FROM daily ORDER BY day") == [(n,) for n in range(1, 18)]
    assert project.rows("SELECT count(*), count(DISTINCT run_type) FROM _ondatra.runs") == [(17, 17)]
    assert project.rows("SELECT count(*), count(DISTINCT slice_start) FROM _ondatra.partitions") == [(17, 17)]


def test_one_that_fails_and_one_that_widens_leave_the_others_whole(project, at_once):
    odd = {"2026-01-05": {"n": "n/a"}, "2026-01-09": {"n": 2.5, "note": "new"}}
    results = at_once(lambda day: odd.get(day, {"n": 1}))
    assert [result.slice for result in results if result.status != "ok"] == ["2026-01-05"]
    assert project.rows("SELECT count(*), sum(n), max(note) FROM daily") == [(16, 17.5, "new")]
    assert project.rows("SELECT status, count(*) FROM _ondatra.runs GROUP BY 1 ORDER BY 1") == [
        ("failed", 1),
        ("ok", 16),
    ]
    assert project.rows("SELECT count(*) FROM _ondatra.partitions") == [(16,)]
