"""Checks against reference data that is not in the repository; skipped without it."""

import json
import math
import zlib

import numpy as np
import pytest
import torch

import slowmo


def seeded_tensor(name, shape, gain):
    scales = {"weight": gain / math.sqrt(math.prod(shape[1:])), "beta": 0.3, "bias": 0.01}
    values = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)
    return torch.from_numpy(values * scales[name.rpartition(".")[2]]).float()


@pytest.mark.parametrize(("network", "gain"), [("rife", 0.5), ("superslomo", 0.9)])
def test_other_networks_match_their_reference_code(reference_data, tmp_path, network, gain):
    shapes = json.loads((reference_data / "parity" / "tensors.json").read_text())[network]
    tensors = {name: seeded_tensor(name, shape, gain) for name, shape in shapes.items()}
    torch.save(tensors if network == "rife" else {"state_dict": tensors}, tmp_path / "model.pkl")
    reference = np.load(reference_data / "parity" / "expected.npz")
    model = slowmo.Interpolator(tmp_path / "model.pkl", precision="fp32")
    (frame,) = model.between(reference["frame0"], reference["frame1"], [0.25])
    assert np.abs(frame.astype(float) - reference[network]).mean() < 0.1


def test_copying_scores_as_published_on_ucf101(reference_data):
    (result,) = slowmo.bench(reference_data / "ucf101", built_in=False, baseline="copy")
    assert (result.frames, round(result.score("copy").psnr, 2)) == (379, 31.27)
