from fractions import Fraction

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from slowmo.errors import UsageError
from slowmo.render.options import Timing
from slowmo.render.values import parse_ramp, parse_rate, parse_time
from slowmo.timeline import Clock, RampPoint, Schedule, TimeMap

seconds = st.fractions(0, 20, max_denominator=1000)
slownesses = st.fractions(Fraction(1, 8), 64, max_denominator=16)
ramps = st.lists(st.builds(RampPoint, seconds, slownesses), min_size=1, max_size=6).map(
    lambda points: sorted(points, key=lambda point: point.source_time)
)
rates = st.sampled_from(
    [Fraction(n) for n in (12, 24, 25, 30, 50, 60, 120, 240)]
    + [Fraction(n * 1000, 1001) for n in (24, 30, 60)]
)


@given(ramps, seconds, seconds)
def test_source_time_is_the_exact_inverse_of_output_time(ramp, start, time):
    time_map = TimeMap(ramp, start)
    assert time_map.output_time(start) == 0
    assert time_map.source_time(time_map.output_time(time)) == time


@given(ramps, seconds, st.fractions(Fraction(1, 1000), 5, max_denominator=1000))
def test_time_runs_forward_within_the_ramps_speeds(ramp, time, step):
    time_map = TimeMap(ramp)
    slowness = step / (time_map.source_time(time + step) - time_map.source_time(time))
    assert time_map.least_slowness * 0.999999 <= slowness <= time_map.most_slowness * 1.000001


def test_a_ramp_changes_smoothly_steps_at_a_repeated_time_and_holds_outside():
    assert TimeMap(parse_ramp("0=1,1=1,1.5=8,2=1")).output_time(Fraction(3)) == Fraction(13, 2)
    step = TimeMap(parse_ramp("1=2,1=4"))
    assert [step.output_time(Fraction(t)) for t in (1, 2)] == [2, 6]


@given(rates, st.integers(1, 500), st.integers(1, 64))
def test_a_whole_factor_multiplies_the_count_and_lands_on_every_source_frame(rate, count, factor):
    schedule = Timing.parse(factor=factor).schedule(rate, count / rate)
    assert len(list(schedule.indices())) == count * factor
    assert schedule.moments((count - 1) * factor) == [(count - 1) / rate]


@given(ramps, st.integers(0, 100), st.fractions(0, 1, max_denominator=8), st.integers(0, 8))
def test_shutter_moments_are_ordered_and_centred(ramp, index, exposure, reach):
    schedule = Schedule(TimeMap(ramp), Fraction(30), None, exposure, 2 * reach + 1)
    moments = schedule.moments(index) + schedule.moments(index + 1)
    assert moments == sorted(moments)
    assert moments[reach] == schedule.time_map.source_time(Fraction(index, 30))


@pytest.mark.parametrize(
    ("options", "rate", "slowness"),
    [
        ({}, 50, 1),
        ({"factor": "5/2"}, Fraction(125, 2), 1),
        ({"fps": 60}, 60, 1),
        ({"slow": 4}, 25, 4),
        ({"factor": 8, "slow": 4}, 50, 4),
        ({"factor": 8, "fps": 40}, 40, 5),
        ({"slow": 3, "fps": 60}, 60, 3),
        ({"factor": 8, "slow": 4, "fps": 50}, 50, 4),
        ({"ramp": "0=3"}, 25, 3),
        ({"ramp": "0=3", "factor": 2}, 50, 3),
    ],
)
def test_any_two_of_factor_fps_and_slow_fix_the_third(options, rate, slowness):
    schedule = Timing.parse(**options).schedule(Fraction(25))
    assert (schedule.rate, schedule.time_map.output_time(Fraction(1))) == (rate, slowness)


def test_three_that_disagree_are_refused():
    with pytest.raises(UsageError, match="only two"):
        Timing.parse(factor=8, slow=4, fps=60).schedule(Fraction(25))


def test_rates_and_times_are_read_exactly():
    assert parse_rate(59.94, "") == parse_rate("60000/1001", "") == Fraction(60000, 1001)
    assert parse_rate("23.976", "") == parse_rate("23.98", "") == Fraction(24000, 1001)
    assert parse_rate("12.5", "") == Fraction(25, 2)
    assert parse_time("1:02:03.1", "") == Fraction(37231, 10)


@given(rates, st.integers(0, 10_000), st.sampled_from([0, 1000, 90_000]))
def test_a_constant_rate_is_recovered_from_rounded_pts(rate, offset, claimed):
    pts = [round((offset + n) * 1000 / rate) for n in range(600)]
    clock = Clock.from_pts(pts, Fraction(1, 1000), Fraction(claimed))
    assert (clock.constant, clock.rate, clock.end) == (True, rate, 600 / rate)


@given(st.lists(st.integers(0, 3000), min_size=1, max_size=40).map(sorted))
@example([2, 2, 8, 362, 363])
def test_any_pts_give_rising_times(pts):
    clock = Clock.from_pts(pts, Fraction(1, 1000), Fraction(25))
    times = [clock.time(n) for n in range(len(pts) + 1)]
    assert times[0] == 0
    assert times == sorted(set(times))


def test_a_dropped_frame_is_not_taken_for_rounding():
    clock = Clock.from_pts([0, 1, 2, 4, 5, 6], Fraction(1, 25), Fraction(25))
    assert (clock.rate, clock.time(3)) == (25, Fraction(4, 25))
