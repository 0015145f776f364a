"""Files of tensors are read whole, or refused."""

import json

import pytest
import torch
from safetensors.torch import save_file

from lipread.common.storage import read_tensors, write_tensors
from lipread.errors import InputError


def zeroed(path, start, size):
    content = bytearray(path.read_bytes())
    content[start : start + size] = bytes(size)
    path.write_bytes(content)
    return path


@pytest.mark.parametrize(
    ("start", "size"), [(0, 8), (20, 30), (1001, 7), (4096, 4096), (9000, 512)]
)
def test_zeros_anywhere_are_refused(tmp_path, start, size):
    tensors = {"x": torch.randn(4000), "count": torch.tensor(3), "none": torch.zeros(0, 2)}
    write_tensors(path := tmp_path / "a", "model", 1, tensors, {"words": ["é"]})
    found, facts = read_tensors(path, "model", 1)
    torch.testing.assert_close(found, tensors)
    assert facts["words"] == ["é"]
    with pytest.raises(InputError, match=r"a: the model is .*damaged"):
        read_tensors(zeroed(path, start, size), "model", 1)


def test_in_a_file_with_no_checksum_a_lost_block_is_told_from_true_zeros(tmp_path):
    tensors = {"x": torch.randn(4000), "y": torch.zeros(3000)}
    header = json.dumps({"kind": "model", "format": 1})
    save_file(tensors, path := tmp_path / "a", {"diffnet": header})
    torch.testing.assert_close(read_tensors(path, "model", 1)[0], tensors)
    with pytest.raises(InputError, match="damaged"):
        read_tensors(zeroed(path, 4096, 4096), "model", 1)
