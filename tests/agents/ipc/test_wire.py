import io
import json
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agents.ipc.wire import LENGTHS, BadMessage, Channel


def receive(data):
    return Channel(io.BytesIO(data), io.BytesIO()).receive()


def test_a_message_arrives_bit_for_bit():
    pipe, array = io.BytesIO(), np.arange(6, dtype=np.float32).reshape(2, 3).T / 7
    Channel(pipe, pipe).send({"x": [array, 0.1 + 0.2, None], "empty": np.zeros((0, 3))})
    message = receive(pipe.getvalue())
    assert np.array_equal(message["x"][0], array)
    assert message["x"][1:] == [0.1 + 0.2, None]
    assert message["empty"].shape == (0, 3)


def test_an_oversized_message_is_refused_before_it_is_read():
    with pytest.raises(BadMessage, match="over the limit"):
        receive(LENGTHS.pack(2**31, 2**31))


@pytest.mark.parametrize("layout", [["O", [1]], ["<f4", [99]], ["<f4", "x"], ["<f4", [2**70]]])
def test_arrays_of_objects_or_of_the_wrong_size_are_refused(layout):
    text = json.dumps(["0", [layout]]).encode()
    with pytest.raises(BadMessage):
        receive(LENGTHS.pack(len(text), 8) + text + bytes(8))


@given(st.binary(max_size=40))
def test_noise_is_a_connection_error(noise):
    with pytest.raises(ConnectionError):
        receive(LENGTHS.pack(len(noise), 0) + noise)


def test_the_json_part_has_a_small_limit_of_its_own():
    with pytest.raises(BadMessage, match="over the limit"):
        receive(LENGTHS.pack(2**20 + 1, 0))


numbers = st.integers(-2, 3) | st.sampled_from([2**31, 2**62, 1e300, None, "1", [1]])
layouts = st.tuples(
    st.sampled_from(["<f4", "|u1", "O", 4]), st.lists(numbers, max_size=3) | numbers
)


@given(st.lists(layouts, max_size=3), numbers, st.binary(max_size=40))
def test_any_layout_is_refused_or_is_a_view_of_the_bytes_that_came(layouts, index, data):
    text = json.dumps([json.dumps({"$array": index}), layouts]).encode()
    with suppress(BadMessage):
        array = receive(LENGTHS.pack(len(text), len(data)) + text + data)
        assert array.nbytes <= len(data)
        assert not array.flags.owndata
