"""MiniLM on 128 tokens: every tensor recorded, against every tensor fetched."""

SETUP = """
import onnx, nbdebug.graph as ng
from nbdebug.formats.onnx.read import read_model
from tests.formats.onnx import models
model = onnx.load({path!r})
session, names = ng.Session(read_model(model)), models.value_names(model)
feeds = models.sentence_feeds(1, 128)
"""


def times(path, kernel):
    kernel.run(SETUP.format(path=str(path)))
    recorded = kernel.recorded("outputs = session.run(None, feeds)", "--budget 4GB")
    return kernel.times("values = session.run(names, feeds)", recorded)
