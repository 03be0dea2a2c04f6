from renderer.capacity import parse_retry_after, pause_after, slots_within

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
