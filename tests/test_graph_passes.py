"""What the graph passes do to the data of weights, which their lit tests cannot see."""

import numpy as np

from tests.e2e.case import Case, weight


def weights_after_passes(body, w):
    case = Case("weights", f"graph g(x: f32[2, 300]) {{ {body} }}", weights={"w": lambda _: w})
    return list(case.optimised()[1].values())


W = weight(300, 300)(np.random.default_rng(0))


def test_views_of_a_weight_share_its_memory():
    (view,) = weights_after_passes('return x @ weight("w")[10:].T', W)
    assert view.shape == (300, 290)
    assert np.shares_memory(view, W)


def test_only_the_last_step_of_a_fold_is_kept():
    (folded,) = weights_after_passes('return x @ (weight("w") * 3 + 1).T * 2', W)
    np.testing.assert_array_equal(folded, (W * 3 + 1).T * 2)


def test_a_weight_in_a_loop_is_stored_once():
    body = 'for i in 0..5 { x = tanh(x @ (-weight("w")).T * 0.5) }; return x'
    assert len(weights_after_passes(body, W)) == 1


def test_an_unused_weight_is_released():
    assert weights_after_passes('unused = x @ weight("w"); return -x', W) == []
