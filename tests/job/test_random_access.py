from hypothesis import given
from hypothesis import strategies as st

from slowmo.job.random_access import RandomAccess


def counted(keep=8, reach=16):
    starts = []

    def frames_from(first):
        starts.append(first)
        yield from (-number for number in range(first, 1000))

    return RandomAccess(frames_from, keep, reach), starts


@given(st.lists(st.integers(0, 80)))
def test_any_order_gives_each_frame(order):
    frames, _ = counted()
    assert [frames[number] for number in order] == [-number for number in order]


def test_usual_orders_seldom_start_afresh():
    orders = {
        1: [0, *(number ^ 7 for number in range(200))],
        2: [number + offset for number in range(100) for offset in (0, 500)],
        11: range(80, -1, -1),
    }
    for most, order in orders.items():
        frames, starts = counted()
        for number in order:
            assert frames[number] == -number
        assert len(starts) <= most


@given(st.permutations(range(8)))
def test_opening_requests_in_any_order_read_the_clip_once(order):
    frames, starts = counted()
    assert [frames[number] for number in order] == [-number for number in order]
    assert starts == [0]
