import pytest

from likely._kernels import threads


@pytest.fixture
def large_machine(monkeypatch, tmp_path):
    monkeypatch.setattr(threads, "_processors", lambda: 64)
    monkeypatch.setattr(threads, "_CGROUPS", tmp_path)
    monkeypatch.setattr(threads, "_container_quota", threads._container_quota.__wrapped__)
    for name in threads._LIMITING_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "cpu").mkdir()
    return tmp_path


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 64),
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu.max": "200000 100000"}, 2),
        ({"cpu.max": "50000 100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "250000", "cpu/cpu.cfs_period_us": "100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_a_containers_quota_limits_the_threads(files, cores, large_machine):
    for name, text in files.items():
        (large_machine / name).write_text(text + "\n")
    assert threads.thread_count(None) == cores


@pytest.mark.parametrize("name", ["NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "PYTHON_CPU_COUNT"])
def test_the_usual_variables_limit_the_threads_unless_a_number_is_given(
    name, large_machine, monkeypatch
):
    monkeypatch.setenv(name, "3")
    assert (threads.thread_count(None), threads.thread_count(8)) == (3, 8)
