import re

from nbdebug.graph.kernels import OPS
from scripts.list_graph_ops import listing


def test_the_list_of_ops_has_every_kernel_with_its_gradient_and_limits():
    words = set(re.findall(r"\w+\*?", text := listing()))
    assert set(OPS) <= {word.rstrip("*") for word in words}
    assert {"MatMul*", "ArgMax"} <= words
    assert "TopKV2: sorted=True" in text
