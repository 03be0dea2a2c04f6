import math

import pytest

from renderer.capacity import cgroup_limits, parse_retry_after, pause_after, slots_within

GB = 10**9


def test_slots_follow_whichever_of_cpu_and_memory_is_scarcer():
    assert slots_within(cpus=2, memory=24 * GB) == 4
    assert slots_within(cpus=8, memory=2 * GB) == 2
    assert slots_within(cpus=0.25, memory=GB // 2) == 1


def test_a_pause_doubles_honours_retry_after_and_ends_within_a_minute():
    assert [pause_after(n, 0) for n in (1, 2, 3, 5000)] == [1, 2, 4, 60]
    assert [pause_after(1, asked) for asked in (7, 86_400)] == [7, 60]


def test_retry_after_is_seconds_or_a_date():
    headers = ("7", "Thu, 01 Jan 1970 00:01:00 GMT", "soon", "")
    assert [parse_retry_after(header, now=50) for header in headers] == [7, 10, 0, 0]


V1 = "5:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n0::/"
V1_LIMITS = {"cpu.cfs_quota_us": 150_000, "cpu.cfs_period_us": 100_000}


@pytest.mark.parametrize(
    ("membership", "files", "limits"),
    [
        ("0::/", {"cpu.max": "150000 100000", "memory.max": GB}, (1.5, GB)),
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, (math.inf, math.inf)),
        (
            "0::/a.slice/b",
            {"a.slice/b/memory.max": GB * 2, "a.slice/memory.max": GB},
            (math.inf, GB),
        ),
        (
            V1,
            {f"cpu,cpuacct/{name}": value for name, value in V1_LIMITS.items()}
            | {"memory/memory.limit_in_bytes": GB},
            (1.5, GB),
        ),
        (
            V1,
            {"cpu,cpuacct/cpu.cfs_quota_us": -1, "cpu,cpuacct/cpu.cfs_period_us": 100_000}
            | {"memory/docker/abc/memory.limit_in_bytes": GB},
            (math.inf, GB),
        ),
    ],
    ids=["v2 container", "v2 unlimited", "systemd slice", "v1 container", "v1 host"],
)
def test_the_limits_of_either_kind_of_cgroup(tmp_path, membership, files, limits):
    for name, value in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{value}\n")
    assert cgroup_limits(tmp_path, membership) == limits
