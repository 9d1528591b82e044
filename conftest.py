import os

# A fault in the recorder or a display fails the test, in kernels that tests start too.
os.environ["NBDEBUG_STRICT"] = "1"
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_collectstart(collector):
    # Notebooks are compared on their plain text, of which the HTML is another rendering.
    if hasattr(collector, "skip_compare"):
        collector.skip_compare += ("text/html",)
