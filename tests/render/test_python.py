"""The Python names."""

import itertools
from fractions import Fraction

import clips
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import slowmo


@pytest.fixture(scope="module")
def model():
    return slowmo.Interpolator(None, quality="balanced", device="auto", precision="auto")


def test_interpolate_takes_the_options_as_keywords_and_prints_nothing(here, capfd):
    clips.write_video("in.mp4", clips.pan([0, 2, 4]))
    report = slowmo.interpolate(here / "in.mp4", "out.mp4", factor=8, slow=2, no_audio=True)
    assert (report.frames, report.fps, len(clips.read_video("out.mp4"))) == (24, 100, 24)
    assert capfd.readouterr() == ("", "")
    with pytest.raises(slowmo.SlowmoError, match="exists"):
        slowmo.interpolate("in.mp4", "out.mp4")
    with pytest.raises(ValueError, match="--cuts"):
        slowmo.interpolate("in.mp4", cuts="never")


def test_between_moves_the_picture(model):
    first, second = clips.pan([0, 8])
    frames = model.between(first, second, [0, 0.75, 0.25, 1])
    assert clips.positions(frames) == pytest.approx([0, 6, 2, 8], abs=0.25)
    assert np.array_equal(frames[0], first) and frames[0] is not first


@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 0, 1)])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16, torch.bfloat16, torch.float32])
def test_between_returns_the_kind_of_tensor_that_it_was_given(model, axes, dtype):
    first, second = (torch.from_numpy(p).permute(axes).to(dtype) for p in clips.pan([0, 8]))
    first.requires_grad_(dtype.is_floating_point)
    start, made = model.between(first, second, torch.tensor([0, 0.25]))
    assert (made.shape, made.dtype, made.device) == (first.shape, dtype, first.device)
    assert torch.equal(start, first) and start.data_ptr() != first.data_ptr()
    picture = made.float().numpy().transpose(np.argsort(axes))
    assert clips.position(picture) == pytest.approx(2, abs=0.25)


@pytest.mark.parametrize("time", [0.25, Fraction(1, 4), np.float32(0.25), torch.tensor(0.25)])
def test_a_lone_time_gives_a_lone_frame_with_channels_first_or_last(model, time):
    pair = np.array(clips.pan([0, 8]))
    (expected,) = model.between(*pair, [0.25])
    made = model.between(*pair.transpose(0, 3, 1, 2), time)
    assert np.array_equal(made, expected.transpose(2, 0, 1))


@pytest.mark.parametrize("shape", [(3, 40, 3), (4, 40, 1), (30, 40, 50)])
def test_a_shape_that_fits_both_layouts_needs_one_named(model, shape):
    pair = np.random.default_rng(0).random((2, *shape), "float32")
    with pytest.raises(slowmo.UsageError, match="layout="):
        model.between(*pair)
    last = model.between(*pair.transpose(0, 2, 3, 1), 0.5, layout="HWC")
    assert np.array_equal(model.between(*pair, 0.5, layout="CHW"), last.transpose(2, 0, 1))


@settings(max_examples=30)
@given(
    st.integers(1, 40),
    st.integers(1, 40),
    st.sampled_from([(), (1,), (2,), (3,), (4,), (6,)]),
    st.sampled_from(["uint8", "uint16", ">u2", "int16", "int32", "float16", "float32", "float64"]),
)
def test_between_keeps_any_shape_and_type_and_leaves_its_inputs(model, height, width, more, dtype):
    pair = np.random.default_rng(0).integers(1, 100, (2, height, width, *more)).astype(dtype)
    pair = pair[:, ::-1]
    pair.flags.writeable = False
    (made,) = model.between(pair[0], pair[1], [0.5], layout="HWC")
    assert (made.shape, made.dtype) == (pair[0].shape, pair.dtype)
    assert np.isfinite(made).all()


@pytest.mark.parametrize(
    ("first", "second", "times"),
    [
        (np.zeros((8, 8)), np.zeros((8, 9)), [0.5]),
        (np.zeros((8, 8)), np.zeros((8, 8), "uint8"), [0.5]),
        (np.zeros(8), np.zeros(8), [0.5]),
        (np.zeros((8, 8)), torch.zeros(8, 8, dtype=torch.float64), [0.5]),
        (torch.zeros(1, 3, 8, 8), torch.zeros(1, 3, 8, 8), [0.5]),
        (np.zeros((8, 8)), np.zeros((8, 8)), None),
        (np.zeros((8, 8)), np.zeros((8, 8)), [1.5]),
        (np.zeros((8, 8)), np.zeros((8, 8)), [float("nan")]),
    ],
)
def test_between_refuses_what_makes_no_sense(model, first, second, times):
    with pytest.raises(slowmo.UsageError):
        model.between(first, second, times)


@pytest.mark.parametrize(("ends", "count"), [("trim", 9), ("auto", 12)])
def test_sequence_gives_what_the_command_does(model, here, ends, count):
    pictures = clips.pan([0, 2, 8])
    clips.write_images("in", pictures)
    slowmo.interpolate("in", "out/", factor=4, ends=ends)
    made = list(model.sequence(iter(pictures), factor=4, ends=ends))
    assert len(made) == count and np.array_equal(made, clips.read_images("out"))


def test_sequence_takes_a_batch_of_tensors_with_a_repeat_and_a_cut(model):
    pictures = np.array(clips.pan([0, 2, 4, 4, 8, 10]) + clips.pan([0, 2], seed=2))
    batch = torch.from_numpy(pictures).permute(0, 3, 1, 2).half() / 255
    made = torch.stack(list(model.sequence(batch, ends="trim")))
    assert (made.shape[1:], made.dtype) == (batch.shape[1:], batch.dtype)
    assert len(made) == 15 and torch.equal(made[-1], batch[-1])
    found = clips.positions(made[:12].float().permute(0, 2, 3, 1).numpy() * 255)
    assert found[:11] == pytest.approx(range(11), abs=0.3) and 9.7 < found[11] < 11.3


def test_sequence_is_lazy_and_safe_from_a_reused_buffer(model):
    read, buffer = [], clips.pan([0])[0]

    def endless():
        for position in itertools.count():
            read.append(position)
            buffer[:] = clips.pan([position])[0]
            yield buffer

    frames = model.sequence(endless())
    assert not read
    made = list(itertools.islice(frames, 4))
    assert clips.positions(made) == pytest.approx([0, 0.5, 1, 1.5], abs=0.25) and len(read) < 30


def test_sequence_of_no_frame_or_one(model):
    frame = np.arange(64, dtype="int32").reshape(8, 8)
    assert list(model.sequence([])) == []
    assert np.array_equal(list(model.sequence([frame], 3)), [frame] * 3)


def test_sequence_refuses_bad_options_at_once_and_frames_that_differ(model):
    with pytest.raises(slowmo.UsageError, match="factor"):
        model.sequence([], factor=0)
    with pytest.raises(slowmo.UsageError, match="must match"):
        list(model.sequence([np.zeros((8, 8), "uint8"), np.zeros((8, 9), "uint8")]))


@pytest.mark.cuda
def test_sequence_leaves_tensors_on_their_device(model):
    batch = torch.from_numpy(np.array(clips.pan([0, 2]))).cuda()
    assert {frame.device for frame in model.sequence(batch)} == {batch.device}
