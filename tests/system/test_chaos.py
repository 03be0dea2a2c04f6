import pytest

from tests.kit.chaos import run_chaos


@pytest.mark.timeout(400)
async def test_a_cluster_survives_the_death_and_the_freezing_of_each_part(tmp_path):
    report = await run_chaos(tmp_path, seed=7, urls=12, fault_seconds=2.2, every_member=False)
    assert report.violations == []
    assert len(set(report.faults)) == 10
    # The run was a real test only if pages were served from every source while they changed.
    assert report.changes > 10
    for source in ("hit", "hit; detail=negative", "fwd=miss; detail=changed"):
        assert report.answers[f"prerender; {source}"]
    assert report.events["check checked"] > report.events["check away"] > 0
