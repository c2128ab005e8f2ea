import numpy as np

from maze_jax.data.epochs import batch_plan
from maze_jax.world.data.buckets import bucket_shapes


def test_each_epoch_shows_every_record_once_in_a_new_order():
    plan = batch_plan([np.arange(100, 150)], 8, 0, range(8))
    epochs = np.concatenate([plan[step]["index"] for step in range(25)]).reshape(4, 50)
    assert all(sorted(epoch) == list(range(100, 150)) for epoch in epochs)
    assert len({tuple(epoch) for epoch in epochs}) == 4


def test_a_batch_may_be_larger_than_the_set():
    batch = batch_plan([np.arange(3)], 12, 0, range(12))[5]
    assert np.bincount(batch["index"]).tolist() == [4, 4, 4]


def test_hosts_split_one_batch_of_one_group_and_groups_come_in_proportion():
    groups = [np.arange(30), np.arange(30, 120)]
    whole, first, second = (batch_plan(groups, 6, 1, rows) for rows in (range(6), range(3), range(3, 6)))
    for step in range(20):
        assert whole[step]["index"].tolist() == [*first[step]["index"], *second[step]["index"]]
        assert set(whole[step]["index"]) <= set(groups[whole[step]["bucket"][0]])
    assert sum(whole[step]["bucket"][0] for step in range(20)) == 15


def test_groups_follow_the_horizons_and_bound_their_members():
    shapes = np.tile([(4, 4, 1, 0), (4, 4, 4, 0), (3, 3, 2, 0), (4, 4, 2, 0), (3, 3, 1, 0)], (10, 1))
    groups = bucket_shapes(shapes, 3)
    assert [group.shape for group in groups] == [(4, 4, 1, 0), (4, 4, 2, 0), (4, 4, 4, 0)]
    assert sorted(np.concatenate([group.members for group in groups])) == list(range(50))
    assert all(np.all(shapes[members] <= shape) for shape, members in groups)
    assert [group.shape for group in bucket_shapes(shapes, 1)] == [(4, 4, 4, 0)]
