"""Encoding values as JSON and arrays, and decoding them."""

import json
from collections import OrderedDict, defaultdict, deque
from pathlib import Path

import numpy as np
import pytest
import torch

from bearingbench.pipeline.allowlist import ClassAllowlist, SerializationError, has_explicit_state
from bearingbench.pipeline.container import decode_container
from bearingbench.pipeline.deserialization import Deserializer
from bearingbench.pipeline.serialization import Serializer
from bearingbench.registry.registry import Registry


@pytest.fixture(scope="module")
def allowlist():
    return ClassAllowlist(Registry(), [])


def copy_through_bytes(value, allowlist):
    serializer = Serializer(allowlist)
    data = serializer.to_bytes("model", {"value": serializer.encode(value, "value")})
    with decode_container(data, "model", "the data") as container:
        return Deserializer(allowlist, container.arrays).decode(container.content["value"])


def test_round_trip_keeps_values_types_and_shared_references(allowlist):
    shared, generator = [1.5], np.random.default_rng(0)
    random_state = np.random.RandomState(1)
    random_state.normal()
    plain_values = {
        (1, "a"): [None, True, 2**70, float("inf"), "é", b"\0", 1j, {1}, slice(1, None)],
        "ordered": OrderedDict(b=1, a=2),
        "recent": deque([1, 2], 3),
        "groups": defaultdict(list, a=[1]),
        "types": [np.float32, np.dtype("<i2"), np.float32(0.1), np.str_("x"), Path("a/b")],
    }
    arrays = [
        np.asfortranarray(generator.normal(size=(3, 2))),
        np.zeros((0, 4)),
        np.array(2.0),
        np.array(["a", "bc"]),
        np.array([1j]),
        np.ones(2, [("a", "i1"), ("b", "f8")]),
        np.array([None, [1]], object),
    ]
    values = [plain_values, arrays, shared, shared, generator, random_state]
    restored = copy_through_bytes(values, allowlist)
    assert repr(restored[:2]) == repr([plain_values, arrays])
    assert restored[1][0].flags.f_contiguous and restored[1][0].flags.writeable
    assert restored[2] is restored[3]
    assert restored[4].random() == generator.random()
    assert restored[5].normal() == random_state.normal()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e4m3fn, torch.float16])
@pytest.mark.parametrize("shape", [(), (0,), (2, 3, 2, 2)])
def test_round_trip_keeps_the_dtype_and_values_of_a_tensor(allowlist, dtype, shape):
    tensor = torch.randn(shape, generator=torch.manual_seed(0)).to(dtype)
    restored, restored_dtype = copy_through_bytes([tensor, dtype], allowlist)
    assert restored.dtype == restored_dtype == dtype
    assert torch.equal(restored.float(), tensor.float())


def test_encode_names_the_attribute_that_fails(allowlist):
    with pytest.raises(SerializationError, match=r"^detector\.weights: "):
        Serializer(allowlist).encode({"weights": torch.eye(2).to_sparse()}, "detector")


def test_built_in_held_by_another_plugin_is_named_as_a_plugin(allowlist):
    threshold = allowlist.registry.find_plugin("threshold", "sigma").factory(k=2)
    encoded = json.dumps(Serializer(allowlist).encode({"member": threshold}, "detector"))
    assert "threshold sigma" in encoded and "bearingbench" not in encoded
    assert copy_through_bytes(threshold, allowlist) == threshold


@pytest.mark.parametrize("kind", ["detector", "preprocessor", "threshold", "dataset"])
def test_every_built_in_that_a_model_can_hold_has_explicit_state(allowlist, kind):
    factories = [plugin.factory for plugin in allowlist.registry.list_plugins(kind)]
    classes = {getattr(factory, "func", factory) for factory in factories}
    stored_classes = [
        cls
        for cls in classes
        if cls.__module__.startswith("bearingbench_plugins.")
        if kind != "dataset" or hasattr(cls, "read")
    ]
    assert stored_classes
    assert [cls for cls in stored_classes if not has_explicit_state(cls)] == []
