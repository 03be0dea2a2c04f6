import pytest

from control.db.baselines import Subject
from control.probe.noise import NoiseMemory
from protos.baseline_pb2 import Baseline, Watch
from tests.kit.control import SITE


@pytest.mark.parametrize("url", ["/api/p/{n}/{what}", "/api.php?id={n}&get={what}"])
def test_one_endpoints_noise_does_not_excuse_a_field_of_that_name_in_another(url):
    memory = NoiseMemory()

    def endpoint(n, what):
        subject = Subject(n, f"{SITE}/p/{n}", "default", 1, 0, Baseline(), [])
        return memory.of(subject, Watch(url=SITE + url.format(n=n, what=what)), shared=False)

    assert endpoint(1, "views") is endpoint(22, "views") is endpoint("red-hat", "views")
    assert endpoint(1, "views") is not endpoint(1, "stock")
