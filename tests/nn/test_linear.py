"""Linear layers on oneDNN, against the product written out."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

import zoo
from helpers import arrays
from zoo.nn import linear, with_quick_linears

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")


@pytest.fixture(autouse=True, scope="module")
def on_a_cpu_that_gains():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(linear, "mkl_ignores_avx512", lambda: True)
        patch.setattr(linear, "_MANY_PRODUCTS", 1)
        yield


def uses_onednn(work):
    with torch.profiler.profile() as profile:
        work()
    return any(event.name == "aten::mkldnn_linear" for event in profile.events())


@given(st.lists(st.integers(0, 12), max_size=3), st.integers(1, 9), st.booleans(), st.booleans())
def test_any_shape_and_layout_gives_the_product(leading, width, bias, strided):
    layer = with_quick_linears(nn.Linear(width, 5, bias))
    values = torch.randn(width, *leading, 8).movedim(0, -1)
    values = values if strided else values.contiguous()
    expected = (values[..., None, :] * layer.weight).sum(-1) + (layer.bias if bias else 0)
    with torch.no_grad():
        assert_close(layer(values), expected)


def test_a_model_predicts_with_it_and_trains_without():
    data = arrays(200)
    model = zoo.compose("df", data=data)
    assert uses_onednn(lambda: model.predict(data))
    layer = with_quick_linears(nn.Linear(4, 4))
    assert not uses_onednn(lambda: layer(torch.ones(100, 4)))


def test_a_subclass_keeps_its_own_forward():
    class Negated(nn.Linear):
        def forward(self, values):
            return -super().forward(values)

    assert type(with_quick_linears(Negated(2, 2))) is Negated
