import pytest

from fclbench.data import checksum


@pytest.mark.parametrize("place", [0, 7, 8, 29])
def test_a_flipped_bit_is_noticed_in_any_threads_part(place, tmp_path, monkeypatch):
    monkeypatch.setattr(checksum, "_BYTES_PER_THREAD", 8)
    monkeypatch.setattr(checksum, "_BYTES_PER_READ", 4)
    path, content = tmp_path / "file", bytearray(range(30))
    path.write_bytes(content)
    before = checksum.checksum(path)
    assert checksum.checksum(path) == before
    content[place] ^= 1
    path.write_bytes(content)
    assert checksum.checksum(path) != before
