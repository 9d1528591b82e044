from scripts.list_graph_ops import PAGE, page


def test_the_page_of_ops_is_in_step_with_the_kernels():
    assert PAGE.read_text(encoding="utf-8") == page(), "Run scripts/list_graph_ops.py"
