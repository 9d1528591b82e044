import random

import pytest

from nbdebug import parse_tensor_name
from tests.debugging import Case


@pytest.mark.parametrize("entry", Case("tensor_names")["names"], ids=lambda entry: entry["name"])
def test_recorded_names(entry):
    if "error" in entry["expected"]:
        with pytest.raises(ValueError, match=r"^The debug tensor name in the to-be-evaluated"):
            parse_tensor_name(entry["name"])
    else:
        assert parse_tensor_name(entry["name"]) == tuple(entry["expected"].values())


def test_a_name_built_from_fields_parses_back_to_them():
    rng = random.Random(0)
    for _ in range(500):
        device = rng.choice(
            [None, "/job:a/replica:0/task:12/gpu:1", "/job:b/replica:1/task:0/device:CPU:0"]
        )
        node = "".join(rng.choices("ab_/.-0 é", k=rng.randint(1, 9)))
        slot, op, index = rng.randrange(20), rng.choice([None, "Op_2"]), rng.choice([None, 0, 71])
        text = ":".join(str(part) for part in (device, node, slot, op) if part is not None)
        text += "" if index is None else f"[{index}]"
        assert parse_tensor_name(text) == (device, node, slot, op or "DebugIdentity", index or 0)
