import numpy as np
import pytest

from daskcluster.engine.blocks import as_block
from daskcluster.engine.blocks.dense import DenseBlock
from daskcluster.engine.gather import draw
from daskcluster.engine.geometry import EUCLIDEAN
from daskcluster.engine.rows import Rows


@pytest.mark.parametrize("size", [1, 7, 999, 1000, 5000])
def test_never_more_rows_than_asked(size):
    sample = Rows.of(as_block(np.arange(1000.0)[:, None], None)).gather(size, seed=3)
    assert 0 < len(sample) <= size
    assert len(np.unique(sample.values)) == len(sample)
    assert (len(sample) == 1000) == (size >= 1000)


@pytest.mark.parametrize("rate", [0.05, 5])
def test_the_weights_of_a_draw_make_up_for_the_rows_left_out(rate):
    values = np.random.default_rng(0).lognormal(size=(2000, 1))
    block = as_block(values, None)
    samples = [draw(block, rate * values[:, 0], 300, seed).block for seed in range(300)]
    assert np.mean([sample.row_weights.sum() for sample in samples]) == pytest.approx(2000, rel=0.03)
    assert np.mean([sample.row_weights @ sample.values for sample in samples]) == pytest.approx(
        values.sum(), rel=0.02
    )


def test_positions_follow_the_runs_of_a_block():
    block = DenseBlock(np.zeros((5, 1)), None, EUCLIDEAN, starts=np.array([10, 70]), lengths=np.array([2, 3]))
    assert list(block.positions()) == [10, 11, 70, 71, 72]


def test_a_sum_can_join_the_first_pass():
    rows, calls = Rows.of(as_block(np.ones((5, 2)))), []
    total = rows.with_first_pass(lambda block, factor: calls.append(1) or factor * len(block), 3)
    assert rows.map_reduce(len) == rows.map_reduce(len) == 5
    assert (calls, total(), calls) == ([1], 15, [1])
    assert rows.with_first_pass(len)() == 5
