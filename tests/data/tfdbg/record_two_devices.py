"""Writes two_devices*/ with real TensorFlow: `python record_two_devices.py`, from this folder."""

import tensorflow.compat.v1 as tf
from tensorflow.python.debug.lib import debug_utils

tf.disable_eager_execution()
with tf.device("/cpu:0"):
    x = tf.placeholder(tf.float32, [3], name="x")
    shifted = tf.subtract(x, 1.0, name="shifted")
    words = tf.identity(tf.constant([b"ab", b""]), name="words")
with tf.device("/cpu:1"):
    logs = tf.log(shifted, name="far/logs")
    with tf.control_dependencies([words]):
        doubled = tf.add(logs, logs, name="far/doubled")
with tf.device("/cpu:0"):
    total = tf.reduce_sum(doubled, name="total")

config = tf.ConfigProto(device_count={"CPU": 2})
config.graph_options.rewrite_options.disable_meta_optimizer = True
config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
with tf.Session(config=config) as session:
    options, url = tf.RunOptions(), "file://two_devices"
    for name in ("shifted", "words", "far/logs"):
        debug_utils.add_debug_tensor_watch(options, name, debug_urls=url)
    both = ["DebugIdentity", "DebugNanCount"]
    debug_utils.add_debug_tensor_watch(options, "far/doubled", 0, both, url)
    debug_utils.add_debug_tensor_watch(options, "total", 0, "DebugNumericSummary", url)
    for values in ([2, 3, 5], [2, 0, 5]):
        session.run(total, {x: values}, options=options)
    options = tf.RunOptions()
    debug_utils.watch_graph(options, session.graph, debug_urls=f"{url}_wildcard")
    session.run(total, {x: [2, 3, 5]}, options=options)
