import os

import numpy as np
import pytest
import torch

from slowmo.errors import SlowmoError
from slowmo.model.ops.compose import Source, compose
from slowmo.model.third_party.legacy import load_legacy
from slowmo.model.third_party.load import _rife_names, _superslomo_names, load_third_party
from slowmo.model.third_party.rife import Rife
from slowmo.model.third_party.superslomo import SuperSloMo


def as_published(network, names, prefix=""):
    state = network.state_dict()
    return {prefix + theirs: state[ours] for ours, theirs in names}


def flow_between(network, first, second, times):
    motion = network.match(network.encode(first), network.encode(second))
    return network.intermediate_flow(motion, torch.tensor(times).view(-1, 1, 1, 1))


@pytest.fixture(scope="module", params=[Rife, SuperSloMo])
def network(request):
    torch.manual_seed(0)
    return request.param()


@pytest.fixture(scope="module")
def flownet():
    return as_published(Rife(), _rife_names(), "module.")


@torch.no_grad()
def test_any_size_works_and_a_batch_equals_its_items(network):
    first, second = torch.rand(2, 2, 3, 37, 53)
    both = flow_between(network, first, second, [0.25, 0.6]).packed
    alone = flow_between(network, first[1:], second[1:], [0.6]).packed
    assert both.shape == (2, 5, 37, 53)
    assert both[:, 4].min() >= 0 and both[:, 4].max() <= 1
    torch.testing.assert_close(both[1:], alone, atol=1e-3, rtol=0)


def test_a_gradient_step_reaches_every_weight_and_lowers_the_loss(network):
    torch.manual_seed(1)
    first, truth, second = torch.rand(3, 1, 3, 32, 32)

    def loss():
        frame = compose(Source(first), Source(second), flow_between(network, first, second, [0.5]))
        return (frame - truth).square().mean()

    before = loss()
    before.backward()
    assert all(weight.grad.abs().sum() > 0 for weight in network.parameters())
    torch.optim.SGD(network.parameters(), lr=1e-3).step()
    assert loss() < before


@torch.no_grad()
def test_superslomo_assumes_even_motion_until_its_second_net_corrects_it():
    network = SuperSloMo()
    for head in (*network.pair_net.heads, *network.frame_net.heads):
        head.weight.zero_(), head.bias.zero_()
    network.pair_net.heads[0].bias[0], network.pair_net.heads[1].bias[0] = 8, -8
    flow_t = flow_between(network, *torch.rand(2, 1, 3, 32, 32), [0.25])
    assert flow_t.packed[0, :, 5, 5].tolist() == pytest.approx([-2, 0, 6, 0, 0.25])


@torch.no_grad()
@pytest.mark.parametrize(
    ("size", "seen", "scale"), [((256, 256), (256, 256), 1), ((250, 310), (128, 160), 2)]
)
def test_superslomo_finds_flow_at_half_size_in_frames_larger_than_ucf101s(size, seen, scale):
    network, sizes = SuperSloMo(), []
    network.pair_net.register_forward_pre_hook(lambda _, given: sizes.append(given[0].shape[2:]))
    for head in (*network.pair_net.heads, *network.frame_net.heads):
        head.weight.zero_(), head.bias.zero_()
    network.pair_net.heads[0].bias[0], network.pair_net.heads[1].bias[0] = 8, -8
    flow_t = flow_between(network, *torch.rand(2, 1, 3, *size), [0.25])
    assert sizes == [seen] and flow_t.packed.shape[2:] == size
    assert flow_t.packed[0, :4, 5, 5].tolist() == pytest.approx([-2 * scale, 0, 6 * scale, 0])


def test_published_layouts_load_with_training_leftovers_ignored(network, tmp_path):
    leftovers = {"teacher.conv.weight": torch.ones(2), "mean_pix": torch.ones(3)}
    if isinstance(network, Rife):
        content = as_published(network, _rife_names(), "module.") | leftovers
    else:
        content = {"epoch": 3, "state_dict": as_published(network, _superslomo_names()) | leftovers}
    torch.save(content, tmp_path / "model", _use_new_zipfile_serialization=False)
    loaded = load_third_party(tmp_path / "model")
    assert type(loaded) is type(network)
    assert all(map(torch.equal, loaded.parameters(), network.parameters(), strict=True))


def test_an_old_file_keeps_its_views_and_types_and_is_refused_if_cut_short(tmp_path):
    whole = torch.arange(24.0).view(4, 6)
    content = {"part": whole[1:, ::2].T, "half": torch.nn.Parameter(whole.half()), "all": whole}
    torch.save(content, tmp_path / "old", _use_new_zipfile_serialization=False)
    with (tmp_path / "old").open("rb") as file:
        torch.testing.assert_close(load_legacy(file), content, rtol=0, atol=0)
    (tmp_path / "old").write_bytes((tmp_path / "old").read_bytes()[:-4])
    with pytest.raises(SlowmoError, match="damaged"):
        load_third_party(tmp_path / "old")


@pytest.mark.parametrize("zipped", [True, False])
def test_loading_runs_no_code_from_the_file(flownet, tmp_path, zipped):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    content = flownet | {"extra": MakesAFolder()}
    torch.save(content, tmp_path / "flownet.pkl", _use_new_zipfile_serialization=zipped)
    with pytest.raises(SlowmoError, match="holds code"):
        load_third_party(tmp_path / "flownet.pkl")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("bias", "message"),
    [
        (None, "not RIFE 4.25 or 4.26: it lacks encode.cnn3.bias"),
        (torch.zeros(8), r"is \[8\], not \[4\]"),
        (torch.full((4,), torch.nan), "finite numbers"),
        (torch.zeros(4, dtype=torch.int64), "finite numbers"),
    ],
)
def test_a_wrong_tensor_is_named(flownet, tmp_path, bias, message):
    torch.save(flownet | {"module.encode.cnn3.bias": bias}, tmp_path / "flownet.pkl")
    with pytest.raises(SlowmoError, match=message):
        load_third_party(tmp_path / "flownet.pkl")


def test_other_files_are_refused(flownet, tmp_path):
    path = tmp_path / "model.pth"
    with pytest.raises(SlowmoError, match="No such file"):
        load_third_party(path)
    for content in ([1, 2], {"conv.weight": torch.ones(1)}, {"state_dict": 5}):
        torch.save(content, path)
        with pytest.raises(SlowmoError, match="neither"):
            load_third_party(path)
    torch.save(flownet, path)
    random = np.random.default_rng(0)
    for data in (b"", path.read_bytes()[:100_000], *(random.bytes(200) for _ in range(20))):
        path.write_bytes(data)
        with pytest.raises(SlowmoError, match="not a usable model file"):
            load_third_party(path)
