import pytest

from zoo.testing import checks_for
from zoo_example.gated_sum import GatedSum


@pytest.mark.parametrize("check", checks_for(GatedSum), ids=str)
def test_conformance(check):
    check()
