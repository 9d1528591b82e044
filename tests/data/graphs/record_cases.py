"""Write the cases in recorded/ with real TensorFlow: `python record_cases.py`."""

import json
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

v1, raw, layers = tf.compat.v1, tf.raw_ops, tf.keras.layers
FOLDER = Path(__file__).parent / "recorded"
rng = np.random.default_rng(0)


def floats(*shape, low=-1.0, high=1.0):
    return tf.constant(rng.uniform(low, high, shape).astype(np.float32))


def with_gradients(function, *inputs):
    outputs = tf.nest.flatten(function(*inputs))
    loss = tf.reduce_sum(tf.sin(outputs[0]))
    grads = [tf.convert_to_tensor(g) for g in tf.gradients(loss, list(inputs)) if g is not None]
    return [*outputs, *grads]


def elementwise():
    for name in (
        "Abs Acos Asin Asinh Atan Atanh Ceil Cos Cosh Elu Erf Erfc Exp Expm1 Floor Inv IsFinite "
        "IsInf IsNan LeakyRelu Neg Reciprocal Relu Relu6 Rint Round Selu Sigmoid Sign Sin Sinh "
        "Softplus Softsign Square Tan Tanh Softmax LogSoftmax L2Loss Snapshot DeepCopy OnesLike"
    ).split():
        function = getattr(raw, name)
        key = next(iter(function.__signature__.parameters))
        x = floats(2, 3)
        y = function(**{key: x})
        no_gradient = y.dtype == tf.bool or name in ("Snapshot", "DeepCopy")
        yield y if no_gradient else with_gradients(lambda _, y=y: y, x)
    for function in (tf.acosh, tf.math.log, tf.math.log1p, tf.sqrt, tf.math.rsqrt):
        yield with_gradients(function, floats(4, low=1.1, high=3))
    yield tf.math.lgamma(floats(5, low=-3, high=9)), tf.math.erfc(floats(40, low=-9, high=9))
    for name in (
        "Add AddV2 Atan2 Div DivNoNan Maximum Minimum Mul MulNoNan Pow RealDiv Sub Xdivy Xlogy "
        "Xlog1py SquaredDifference FloorDiv FloorMod Mod TruncateMod Greater GreaterEqual Less "
        "LessEqual Equal NotEqual"
    ).split():
        function = getattr(raw, name)
        keys = list(function.__signature__.parameters)[:2]
        yield function(**dict(zip(keys, (floats(2, 3), floats(3, low=0.5)), strict=True)))
    x, y = tf.constant([-7, 7, -7, 7]), tf.constant([2, -2, -2, 40])
    for name in (
        "Div TruncateDiv FloorDiv FloorMod Mod BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift"
    ).split():
        yield getattr(raw, name)(x=x, y=y)
    yield tf.bitwise.invert(x), tf.reduce_mean(x[:3]), ~((x > 0) | (y > 0)) & (x < 0)
    z = tf.complex(floats(3), floats(3))
    yield tf.math.real(z), tf.math.imag(z), tf.abs(z), tf.math.conj(z), tf.cast(z, tf.float32)
    yield raw.ClipByValue(t=floats(5), clip_value_min=-0.2, clip_value_max=0.3)
    yield raw.ApproximateEqual(x=floats(5), y=floats(5), tolerance=0.5)
    yield tf.bitcast(floats(2), tf.uint8), raw.LinSpace(start=0.0, stop=2.0, num=5)
    yield raw.Select(condition=[True, False], x=floats(2, 2), y=floats(2, 2))
    yield tf.quantization.fake_quant_with_min_max_args(floats(9), -0.5, 0.8, 4)
    yield tf.quantization.fake_quant_with_min_max_vars(floats(9), -0.5, 0.8, narrow_range=True)
    yield tf.debugging.check_numerics(floats(2), "fine"), tf.ensure_shape(floats(2), [2])


def reductions():
    x, ids = floats(4, 3), tf.constant([0, 0, 2, 2])
    for name in ["Sum", "Mean", "Prod", "Max", "Min", "EuclideanNorm"]:
        yield getattr(raw, name)(input=x, axis=[-1], keep_dims=True)
    yield tf.reduce_all(x > 0, 0), tf.reduce_any(x > 0, 0), tf.argmin(x, 1), tf.argmax(x, 0)
    yield tf.cumsum(x, 1, True, True), tf.math.cumprod(x, 0, True), tf.math.top_k(tf.round(x), 2)
    for name in ["Sum", "Prod", "Max", "Min"]:
        yield getattr(raw, f"Segment{name}")(data=x, segment_ids=ids)
        unsorted = getattr(raw, f"UnsortedSegment{name}")
        yield unsorted(data=x, segment_ids=[2, -1, 0, 2], num_segments=4)
    yield tf.math.segment_mean(x, ids), tf.math.in_top_k(ids, x, 2)
    yield tf.sparse.segment_sum(x, [3, 1, 1, 0], ids), tf.sparse.segment_mean(x, [3, 1, 1, 0], ids)
    yield tf.unique([4, 1, 4, 3]), tf.unique_with_counts([4, 1, 4, 3])
    yield raw.NthElement(input=x, n=1, reverse=True), raw.Bincount(arr=ids, size=4, weights=x[:, 0])
    yield tf.histogram_fixed_width(x, [-0.5, 0.5], 4), raw.ListDiff(x=[5, 2, 7], y=[2])
    yield [tf.searchsorted([[1, 2, 2, 5]], [[2, 9]], side) for side in ("left", "right")]


def arrays():
    x, image = floats(3, 4), floats(2, 4, 6, 4)
    for function in (
        lambda x: tf.pad(x, [[1, 2], [0, 3]], "REFLECT"),
        lambda x: tf.pad(x, [[1, 2], [0, 3]], "SYMMETRIC"),
        lambda x: tf.pad(x, [[1, 2], [0, 3]], constant_values=2),
        lambda x: x[None, ::-2, ..., 1],
        lambda x: tf.slice(x, [1, 1], [-1, 2]),
        lambda x: tf.concat([x, x[:, :1]], -1),
        lambda x: tf.split(x, [1, -1], 1),
        lambda x: tf.gather(x, [[0, 3], [1, 1], [2, 0]], axis=1, batch_dims=1),
        lambda x: tf.gather_nd(x, [[0, 1], [0, 1], [2, 3]]),
        lambda x: tf.roll(x, [1, -1], [0, 1]),
        lambda x: tf.reverse_sequence(x, [1, 4, 2], 1),
        lambda x: tf.dynamic_partition(x, [1, 0, 1], 2),
        lambda x: tf.broadcast_to(x, [2, 3, 4]),
        lambda x: tf.tile(tf.reverse(x, [0]), [2, 1]),
        lambda x: tf.tensor_scatter_nd_update(x, [[1]], x[:1]),
        lambda x: tf.tensor_scatter_nd_add(x, [[1], [1]], x[:2]),
        lambda x: tf.tensor_scatter_nd_max(x, [[1]], x[:1]),
    ):
        yield with_gradients(function, x)
    yield tf.one_hot([[0, 2], [5, -1]], 3, axis=1), tf.where(x > 0), tf.range(0.0, 0.9, 0.3)
    yield tf.nn.space_to_depth(image, 2), tf.nn.depth_to_space(image, 2)
    batched = tf.space_to_batch(image, [2, 3], [[1, 1], [0, 0]])
    yield batched, tf.batch_to_space(batched, [2, 3], [[0, 1], [2, 0]])
    yield tf.sparse.to_dense(tf.SparseTensor([[0, 1]], [3.0], [2, 2]), 7.0)
    yield raw.BroadcastArgs(s0=[2, 1], s1=[3]), raw.BroadcastGradientArgs(s0=[2, 1, 1], s1=[3, 1])
    yield raw.Reshape(tensor=tf.zeros([2, 0, 3]), shape=[0, -1]), raw.Rank(input=x)
    yield raw.Gather(params=x, indices=[2, 0]), raw.Concat(concat_dim=0, values=[x, x])


def matrices():
    a, b = floats(2, 3, 3), floats(2, 3, 2)
    positive = a @ tf.linalg.matrix_transpose(a) + tf.eye(3)
    yield tf.linalg.cholesky(positive), tf.linalg.inv(positive), tf.linalg.det(a)
    yield tf.linalg.slogdet(a), tf.linalg.solve(positive, b, adjoint=True), tf.linalg.lu(a)
    yield tf.linalg.triangular_solve(positive, b, lower=False), tf.linalg.cross(a, positive)
    yield tf.linalg.diag(b), tf.linalg.diag_part(b), tf.linalg.set_diag(a, b[..., 0])
    yield tf.linalg.tensor_diag(b[0]), tf.linalg.tensor_diag_part(a[0])
    yield tf.linalg.svd(b, compute_uv=False), tf.linalg.band_part(a, 1, 0)
    yield with_gradients(lambda a, b: tf.einsum("...ij,...ik->...jk", a, b), a, b)


def images():
    x, volume = floats(2, 5, 6, 4), floats(1, 4, 5, 4, 2)
    for padding in ("SAME", "VALID", [[0, 0], [1, 0], [1, 1], [0, 0]]):
        for strides, gaps in (((2, 1), 1), (1, 2)):
            weights = floats(2, 3, 4, 2)
            y = tf.nn.conv2d(x, weights, strides, padding, dilations=gaps)
            yield with_gradients(lambda *_, y=y: y, x, weights) if gaps == 1 else y
        yield with_gradients(lambda x, p=padding: tf.nn.max_pool2d(tf.round(x), 3, 2, p) * 1, x)
        yield with_gradients(lambda x, p=padding: tf.nn.max_pool2d(x, 3, 2, p), x)
    yield tf.nn.conv2d(x, floats(3, 3, 2, 6), 1, "SAME")
    for function, inputs in (
        (lambda x, w: tf.nn.depthwise_conv2d(x, w, [1, 2, 2, 1], "SAME"), (x, floats(3, 2, 4, 2))),
        (lambda x, w: tf.nn.conv3d(x, w, [1, 2, 1, 2, 1], "SAME"), (volume, floats(2, 3, 2, 2, 3))),
        (lambda x: tf.nn.avg_pool2d(x, 3, 2, "SAME"), (x,)),
        (lambda x: tf.nn.avg_pool3d(x, 2, 1, "VALID"), (volume,)),
        (lambda x: tf.nn.max_pool3d(x, 2, 2, "SAME"), (volume,)),
        (lambda x: tf.nn.lrn(x, 1, 2.0, 0.5, 0.75), (x,)),
        (lambda x, b: tf.nn.bias_add(x, b, "NCHW"), (x, floats(5))),
        (lambda x, s, b: v1.nn.fused_batch_norm(x, s, b), (x, floats(4), floats(4))),
        (
            lambda x, s, b: v1.nn.fused_batch_norm(x, s, b, b, s * s, is_training=False)[0],
            (x, floats(4), floats(4)),
        ),
    ):
        yield with_gradients(function, *inputs)
    yield tf.nn.max_pool_with_argmax(x, 2, 2, "SAME"), tf.image.adjust_contrast(x, 1.5)
    yield raw.MaxPoolV2(input=x, ksize=[1, 2, 2, 1], strides=[1, 1, 1, 1], padding="VALID")
    yield tf.image.extract_patches(x, [1, 2, 2, 1], [1, 2, 1, 1], [1, 1, 2, 1], "SAME")
    small = floats(1, 5, 6, 2)
    for resize in (raw.ResizeBilinear, raw.ResizeBicubic, raw.ResizeNearestNeighbor):
        for corners, centres in ((False, False), (True, False), (False, True)):
            y = resize(images=small, size=[8, 4], align_corners=corners, half_pixel_centers=centres)
            yield with_gradients(lambda _, y=y: y, small)
    yield raw.ResizeArea(images=small, size=[3, 4])
    boxes, scores = floats(12, 4), floats(12)
    yield tf.image.non_max_suppression(boxes, scores, 5, 0.1, -0.5)


def optimizers():
    for resource in (False, True):
        for optimizer in (
            v1.train.GradientDescentOptimizer(0.1),
            v1.train.MomentumOptimizer(0.1, 0.9, use_nesterov=True),
            v1.train.AdamOptimizer(0.1),
            v1.train.AdagradOptimizer(0.1),
            v1.train.AdadeltaOptimizer(0.5),
            v1.train.RMSPropOptimizer(0.1, momentum=0.5),
        ):
            w = v1.Variable(floats(3, 2), use_resource=resource)
            with tf.control_dependencies([optimizer.apply_gradients([(floats(3, 2), w)])]):
                yield w.read_value() + 0
        table = v1.Variable(floats(4, 2), use_resource=resource)
        loss = tf.reduce_sum(tf.nn.embedding_lookup(table, [1, 1, 3]) ** 2)
        with tf.control_dependencies([v1.train.GradientDescentOptimizer(0.1).minimize(loss)]):
            yield table.read_value() + 0


def sparse_optimizers():
    for resource in (False, True):
        for optimizer in (
            v1.train.MomentumOptimizer(0.1, 0.9, use_nesterov=True),
            v1.train.AdagradOptimizer(0.1),
            v1.train.AdadeltaOptimizer(0.5),
            v1.train.RMSPropOptimizer(0.1, momentum=0.5),
            v1.train.RMSPropOptimizer(0.1, momentum=0.5, centered=True),
            v1.train.FtrlOptimizer(0.1, l1_regularization_strength=0.2),
        ):
            table, w = (v1.Variable(floats(4, 2), use_resource=resource) for _ in range(2))
            rows = tf.IndexedSlices(floats(3, 2), tf.constant([3, 1, 3]))
            step = optimizer.apply_gradients([(rows, table), (floats(4, 2), w)])
            with tf.control_dependencies([step]):
                yield table.read_value() + 0, w.read_value() + 0
    w, total = (v1.Variable(floats(4, 2, low=0.1), use_resource=False) for _ in range(2))
    repeated = {"grad": floats(3, 2), "indices": [1, 0, 1]}
    yield raw.SparseApplyAdagrad(var=w, accum=total, lr=0.1, **repeated) + 0
    yield v1.scatter_mul(v1.Variable(floats(3), use_resource=False), [2, 2], floats(2)) + 0


def random():
    for dtype in (tf.float16, tf.float32, tf.float64):
        for draw in (raw.RandomUniform, raw.RandomStandardNormal, raw.TruncatedNormal):
            yield draw(shape=[7, 9], dtype=dtype, seed=-5, seed2=2**40 + 1)
    for draw in ("RandomUniform", "RandomNormal", "TruncatedNormal"):
        yield getattr(raw, f"Stateless{draw}")(shape=[5], seed=[1, -2])
    for draw in ("uniform", "normal", "truncated_normal"):
        yield getattr(tf.random, f"stateless_{draw}")([5], [3, 4])
    for dtype in (tf.int32, tf.int64):
        yield tf.random.uniform([5], -3, 90, dtype, seed=1)
        yield tf.random.stateless_uniform([5], [1, 2], -3, 90, dtype)
    rows = tf.zeros([4, 3])
    yield tf.map_fn(lambda x: x + tf.random.normal([3], seed=4), rows, parallel_iterations=1)


def preprocessing():
    x, image, ids = floats(3, 8), floats(2, 5, 6, 3, low=0), tf.constant([[0, 2, 2], [1, 7, 0]])
    yield raw.Bucketize(input=x, boundaries=[-0.5, 0.0, 0.7])
    yield tf.math.bincount(ids, floats(2, 3), maxlength=4, axis=-1)
    yield tf.math.bincount(ids, binary_output=True), tf.math.bincount(ids, axis=-1)
    yield tf.signal.irfft(tf.signal.rfft(x, [6])), tf.signal.irfft2d(tf.signal.rfft2d(x))
    yield tf.signal.rfft(x), (z := tf.signal.fft3d(tf.complex(image, image**2))), tf.signal.ifft(z)
    yield tf.image.rgb_to_hsv(image), tf.image.hsv_to_rgb(image)
    yield tf.image.adjust_hue(image, -0.3), tf.image.adjust_saturation(image, 1.5)
    for method, size in (("bilinear", [3, 4]), ("nearest", [1, 3])):
        boxes = [[0.1, 0.9, 0.8, 0.2], [-0.2, 0.1, 0.7, 1.3]]
        yield tf.image.crop_and_resize(image, boxes, [1, 0], size, method, 0.5)
    for method in ("lanczos3", "lanczos5", "bicubic", "bilinear"):
        yield tf.image.resize(image, [8, 3], method, antialias=method != "lanczos5")
    sparse = tf.SparseTensor([[0, 1], [2, 0], [2, 1]], floats(3), [3, 2])
    yield tf.sparse.sparse_dense_matmul(sparse, x, adjoint_a=True)
    yield tf.linalg.eigvalsh(tf.matmul(x, x, transpose_b=True))


def loops():
    x, w = floats(4, 2, 3), floats(3, 3)

    def step(state, row):
        mixed = state @ w + row
        return tf.cond(tf.reduce_sum(mixed) > 0, lambda: tf.tanh(mixed), lambda: mixed * 0.5)

    yield with_gradients(lambda x, w: tf.scan(step, x, tf.zeros([2, 3])), x, w)
    yield with_gradients(lambda x: tf.map_fn(lambda rows: tf.map_fn(tf.sin, rows), x), x)
    yield tf.switch_case(tf.constant(1), [lambda: w + 1, lambda: w * 2, lambda: -w])
    split = tf.TensorArray(tf.float32, 2, infer_shape=False).unstack(x[:2])
    yield split.concat()


def frame_loops():
    v1.disable_control_flow_v2()
    yield from loops()
    v1.enable_control_flow_v2()


def fused_cells():
    state = {"cs_prev": floats(2, 3), "h_prev": floats(2, 3), "w": floats(5, 12), "b": floats(12)}
    state |= {"wci": floats(3), "wcf": floats(3), "wco": floats(3), "use_peephole": True}
    yield raw.LSTMBlockCell(x=floats(2, 2), cell_clip=0.5, **state)
    yield raw.BlockLSTM(seq_len_max=tf.constant(3, tf.int64), x=floats(3, 2, 2), **state)
    weights = {"w_ru": floats(5, 6), "w_c": floats(5, 3), "b_ru": floats(6), "b_c": floats(3)}
    yield raw.GRUBlockCell(x=floats(2, 2), h_prev=floats(2, 3), **weights)


def keras_text(x):
    x = layers.Embedding(10, 4, mask_zero=True)(x)
    x = layers.Bidirectional(layers.LSTM(3, return_sequences=True))(x)
    x = layers.GRU(4, return_sequences=True)(x)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 2)(x, x, use_causal_mask=True))
    return layers.Dense(3, "softmax")(layers.GlobalAveragePooling1D()(x))


def keras_image(x):
    x = layers.Conv2D(4, 3, dilation_rate=2, activation="swish")(layers.ZeroPadding2D()(x))
    x = layers.SeparableConv2D(4, 2, activation="gelu")(layers.BatchNormalization()(x))
    x = layers.Conv2DTranspose(2, 3, 2, "same", activation="hard_sigmoid")(layers.PReLU()(x))
    x = layers.UpSampling2D(interpolation="bilinear")(layers.MaxPooling2D()(x))
    x = layers.GroupNormalization(2)(layers.UpSampling2D()(layers.Cropping2D(2)(x)))
    return layers.Dense(3, "mish")(layers.Dropout(0.5)(layers.GlobalMaxPooling2D()(x)))


def save(name, graph_def, tensors, feeds=(), init_ops=()):
    folder = FOLDER / name
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "graph.pb").write_bytes(graph_def.SerializeToString())
    np.savez_compressed(folder / "tensors.npz", **tensors)
    manifest = {"tensorflow": tf.__version__, "feeds": list(feeds), "init_ops": list(init_ops)}
    (folder / "manifest.json").write_text(json.dumps(manifest) + "\n", encoding="utf-8")


def record_ops(make):
    config = v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.Graph().as_default() as graph, v1.Session(config=config) as session:
        fetches = {tensor.name: tensor for tensor in tf.nest.flatten(list(make()))}
        session.run(init := v1.global_variables_initializer())
        save(make.__name__, graph.as_graph_def(), session.run(fetches), init_ops=[init.name])


def record_keras(make, example):
    tf.keras.utils.set_random_seed(0)
    x = tf.keras.Input(example.shape[1:], dtype=example.dtype.name)
    model = tf.keras.Model(x, make(x))
    traced = tf.function(lambda x: model(x)).get_concrete_function(tf.TensorSpec(x.shape, x.dtype))
    frozen = convert_variables_to_constants_v2(traced)
    tensors = {"x:0": example, frozen.outputs[0].name: model(example).numpy()}
    save(make.__name__, frozen.graph.as_graph_def(), tensors, feeds=["x:0"])


if __name__ == "__main__":
    record_keras(keras_text, np.array([[3, 1, 9, 0], [2, 2, 0, 0]], np.int32))
    record_keras(keras_image, rng.normal(size=(2, 8, 8, 3)).astype(np.float32))
    for family in (elementwise, reductions, arrays, matrices, images, optimizers, fused_cells):
        record_ops(family)
    for family in (loops, frame_loops, sparse_optimizers, random, preprocessing):
        record_ops(family)
