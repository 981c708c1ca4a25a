from functools import partial
from itertools import chain, pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from daskcluster.engine.dealing import deal
from daskcluster.engine.reduction import (
    Subtotal,
    merge_in_pairs,
    merge_in_tree,
    merge_siblings,
    merge_subtotals,
)


@given(
    st.lists(st.tuples(st.integers(0, 100), st.sampled_from([None, "a", "b", "gone"])), max_size=80),
    st.lists(st.integers(1, 4), min_size=3, max_size=3),
    st.booleans(),
)
def test_every_chunk_is_dealt_once_and_stays_at_home_or_evenly(chunks, counts, even):
    lengths, threads = np.array([length for length, _ in chunks] + [1]), dict(zip("abc", counts, strict=True))
    homes = {i: home for i, (_, home) in enumerate(chunks) if home}
    shares = deal(lengths, threads, 10**6, homes, even)
    assert sorted(chain.from_iterable(share.chunks for share in shares)) == list(np.flatnonzero(lengths))
    for worker, count in threads.items():
        own = [share.chunks for share in shares if share.worker == worker]
        assert len(own) <= count
        own = list(chain.from_iterable(own))
        if even:
            assert lengths[own].sum() <= lengths.sum() * count / sum(counts) + 1.5 * lengths.max()
        else:
            assert {i for i, home in homes.items() if home == worker and lengths[i]} <= set(own)


@given(st.integers(1, 300), st.lists(st.integers(0, 300)))
def test_the_same_pairs_are_merged_however_the_items_are_divided(count, cuts):
    """Merging into tuples records the tree."""
    expected = merge_in_tree(range(count), lambda pair: tuple(pair) if pair[1:] else pair[0], 2)[0]
    edges = sorted({0, count, *(cut % count for cut in cuts)})
    runs = [merge_siblings(tuple, (Subtotal(i, i + 1, i) for i in range(a, b))) for a, b in pairwise(edges)]
    assert merge_subtotals(tuple, chain.from_iterable(runs)) == expected
    assert merge_in_tree(range(count), partial(merge_in_pairs, tuple), 16)[0] == expected
