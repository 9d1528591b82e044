"""NumPy's and SciPy's functions, and Python's operators and builtins.

A function's op type is TensorFlow's name for it, where one fits.
"""

from __future__ import annotations

import ast
from dataclasses import replace
from functools import partial

import numpy as np

from nbdebug.ops import frameworks, tables
from nbdebug.ops.table import Op, Rows, checked, joined, rows

# The op type, and the name in the `operator` module.
OPERATORS: dict[type[ast.AST], tuple[str, str]] = {
    ast.Add: ("Add", "add"),
    ast.Sub: ("Sub", "sub"),
    ast.Mult: ("Mul", "mul"),
    ast.MatMult: ("MatMul", "matmul"),
    ast.Div: ("RealDiv", "truediv"),
    ast.FloorDiv: ("FloorDiv", "floordiv"),
    ast.Mod: ("FloorMod", "mod"),
    ast.Pow: ("Pow", "pow"),
    ast.LShift: ("LeftShift", "lshift"),
    ast.RShift: ("RightShift", "rshift"),
    ast.BitOr: ("BitwiseOr", "or_"),
    ast.BitXor: ("BitwiseXor", "xor"),
    ast.BitAnd: ("BitwiseAnd", "and_"),
    ast.USub: ("Neg", "neg"),
    ast.UAdd: ("Pos", "pos"),
    ast.Invert: ("Invert", "invert"),
    ast.Eq: ("Equal", "eq"),
    ast.NotEq: ("NotEqual", "ne"),
    ast.Lt: ("Less", "lt"),
    ast.LtE: ("LessEqual", "le"),
    ast.Gt: ("Greater", "gt"),
    ast.GtE: ("GreaterEqual", "ge"),
}

# Attributes of an array that are arrays.
ATTRIBUTES = {"T": "Transpose", "mT": "Transpose", "real": "Real", "imag": "Imag"}
# Any other attribute may be a table's column or values, but for these, or one of these names.
NOT_COLUMNS = frozenset(
    "at cat dt dtype iat iloc loc nbytes ndim plot shape size str".split()  # noqa: SIM905
)
NOT_TABLES = frozenset("cls math np numpy os pd plt scipy self sys torch".split())  # noqa: SIM905
# Assigning to one of these changes the array.
WRITING_ATTRIBUTES = frozenset({"dtype", "flat", "imag", "real", "shape"})
# Keywords with which a NumPy call may write to an argument. `**options` may hold any, or `out`.
WRITING_KEYWORDS = frozenset({"**", "copy", "dst", "inplace", "overwrite_input"})

_with_out = partial(rows, takes_out=True)  # every ufunc does, and need not say so
_impure = partial(rows, pure=False)
_factorises = partial(rows, families="factorisation")
_fills = partial(rows, writes="first", roles=("target", "value"))
_scatters = partial(rows, writes="first", roles=("target", "index", "value"))

_LINALG = joined(
    _factorises("Cholesky=cholesky", flops="cubic 1"),
    _factorises("MatrixDeterminant=det slogdet lu_factor", flops="cubic 2"),
    _factorises("eigvalsh", flops="cubic 4"),
    rows("MatrixInverse=inv", "factorisation inverse", "cubic 6"),
    _factorises("eigh", flops="cubic 27"),
    _factorises("eigvals", flops="cubic 30"),
    _factorises("eig", flops="cubic 75"),
    rows("MatrixSolve=solve", "factorisation linear_solve", "solve"),
    _factorises("solve_triangular", flops="solve_triangular"),
    _factorises("Qr=qr", flops="qr"),
    _factorises("Svd=svd svdvals matrix_rank", flops="svd"),
    _factorises("lstsq", flops="least_squares"),
    _factorises("pinv", flops="pseudo_inverse"),
    rows("norm", "fixed_shape reduction", "norm"),
)
_FFT = joined(
    *(
        rows(f"{name}{suffix}", flops=f"fourier {rank} {real_side}")
        for name, real_side in (("fft", ""), ("ifft", ""), ("rfft", "input"), ("irfft", "output"))
        for suffix, rank in (("", 1), ("2", 2), ("n", 0))
    ),
    rows("fftshift ifftshift", flops="none"),
)
# By the last part of the name: `np.sum`, `a.sum` and `np.ma.sum` share a row.
_NUMPY = joined(
    _LINALG,
    _FFT,
    rows(
        "Add=add Sub=subtract Mul=multiply Pow=power Pow~float_power",
        "arithmetic elementwise",
        "output",
    ),
    rows(
        "RealDiv=divide FloorDiv=floor_divide FloorMod=remainder FloorMod~fmod",
        "arithmetic division elementwise",
        "output",
    ),
    rows(
        """Equal=equal NotEqual=not_equal Less=less LessEqual=less_equal Greater=greater
        GreaterEqual=greater_equal""",
        "comparison elementwise",
        "output",
    ),
    rows("isclose", "comparison elementwise"),
    rows("allclose", "comparison"),
    rows(
        "bitwise_and bitwise_or bitwise_xor left_shift right_shift invert bitwise_count",
        "bitwise",
        "output",
    ),
    rows("Exp=exp Expm1=expm1 Sinh=sinh Cosh=cosh exp2", "elementwise exponential", "output"),
    rows("Tanh=tanh", "activation elementwise", "output"),
    rows("Maximum=maximum", "activation elementwise extreme rectifier", "output"),
    rows("Minimum=minimum", "elementwise extreme", "output"),
    rows("fmax fmin", "guard", "output"),
    _with_out("ClipByValue=clip", "elementwise fixed_shape rectifier", "output 2"),
    rows("Select=where", "choice elementwise rectifier", "where"),
    rows("select", "choice"),
    rows("Sqrt=sqrt Log=log Log~log2,log10 Log1p=log1p cbrt", "compressing elementwise", "output"),
    rows("Reciprocal=reciprocal", "division elementwise", "output"),
    rows(
        """Abs=abs,absolute,fabs Neg=negative Pos~positive Square=square Sin=sin Cos=cos Tan=tan
        Asin=arcsin Acos=arccos Atan=arctan Atan2=arctan2 Asinh=arcsinh Acosh=arccosh Atanh=arctanh
        Floor=floor Ceil=ceil Sign=sign Conj=conj,conjugate degrees radians deg2rad rad2deg hypot
        logaddexp""",
        "elementwise",
        "output",
    ),
    _with_out("Round=round,around", "elementwise", "output"),
    rows("Real=real Imag=imag", "elementwise", "none"),
    rows("real_if_close ediff1d angle", flops="output"),
    rows("LogicalAnd=logical_and LogicalOr=logical_or LogicalNot=logical_not", "logical", "output"),
    rows("IsFinite=isfinite IsInf=isinf IsNan=isnan", "finite_test", "output"),
    rows("IsInf~isposinf,isneginf isnat", "finite_test"),
    rows("nan_to_num", "guard", "output", writes="optional"),
    # Reductions and running totals.
    _with_out("Sum=sum", "fixed_shape reduction sum total", "reduction"),
    _with_out("Prod=prod", "power reduction", "reduction"),
    _with_out("Max=max,amax Min=min,amin", "extreme fixed_shape reduction", "reduction"),
    _with_out("ArgMax=argmax ArgMin=argmin", "fixed_shape ranking", "reduction"),
    _with_out("All=all Any=any", "logical", "reduction"),
    _with_out("nanprod nanmax nanmin", "skips_nan", "reduction"),
    _with_out("nansum", "skips_nan total", "reduction"),
    rows("nanargmax nanargmin", "skips_nan", "reduction"),
    rows("nanpercentile nanquantile", "skips_nan"),
    rows("percentile quantile histogram", "statistic"),
    _with_out("Mean=mean", "fixed_shape reduction total", "input"),
    rows("Mean~average", flops="average"),
    _with_out("std var", "fixed_shape reduction total", "input 4"),
    _with_out("nanstd nanvar", "skips_nan total", "input 4"),
    _with_out("median", "reduction"),
    _with_out("ptp", "reduction", "input 2"),
    _with_out("trace", "reduction sum", "trace"),
    _with_out("Cumsum=cumsum", "fixed_shape sum total", "input"),
    _with_out("Cumprod=cumprod", "power", "input"),
    _with_out("nanmean nancumsum", "skips_nan total", "input"),
    _with_out("nanmedian nancumprod", "skips_nan"),
    _with_out("fix"),
    rows("cumulative_sum", flops="input"),
    rows("count_nonzero Bincount=bincount", "statistic", "input"),
    rows("diff", "local sum", "output"),
    rows("gradient interp", "local"),
    rows("cov corrcoef", flops="covariance"),
    # Products.
    rows("MatMul=matmul", "bilinear product", "matmul"),
    _with_out("MatMul=dot", "fixed_shape", "tensordot"),
    rows("MatMul~inner,tensordot", flops="tensordot"),
    rows("MatMul~vdot", flops="vdot"),
    rows("MatMul~vecdot", flops="vecdot"),
    rows("matvec vecmat", flops="matmul"),
    rows("Einsum=einsum", "bilinear fixed_shape product", "numpy_einsum"),
    _with_out("outer", "bilinear fixed_shape", "output"),
    rows("kron", "bilinear", "output"),
    rows("cross", "bilinear", "output 3"),
    rows("convolve correlate", "bilinear local", "convolve"),
    rows("matrix_power", "power", "matrix_power"),
    rows("multi_dot", flops="multi_dot"),
    # Moving and converting.
    rows("Cast=astype", "conversion elementwise fixed_shape", "none"),
    rows("int8 int16 int32 uint8 uint16 uint32", "conversion", "none"),
    rows("array", "conversion fixed_shape move reshape", "none"),
    rows("asarray", "conversion move reshape", "none"),
    rows("Reshape=reshape ravel", "fixed_shape move reshape view", "none"),
    rows("Squeeze=squeeze view", "move reshape view", "none"),
    rows("copy", "fixed_shape move reshape", "none"),
    rows(
        "ExpandDims=expand_dims flatten ascontiguousarray atleast_1d atleast_2d item float64",
        "move reshape",
        "none",
    ),
    rows("Transpose=transpose,T,mT", "fixed_shape move view", "none"),
    rows("swapaxes", "fixed_shape move", "none"),
    _with_out("ConcatV2=concatenate Pack=stack", "fixed_shape join move", "none"),
    rows("vstack hstack dstack column_stack append block", "join move", "none"),
    _with_out("GatherV2=take compress", "move selection", "none"),
    rows("GatherV2~take_along_axis Split=split delete diag diagonal", "move selection", "none"),
    rows("extract", "move selection"),
    _with_out("choose", "choice", "none"),
    rows("tril triu", "choice", "none"),
    rows(
        """moveaxis insert Tile=tile repeat Roll=roll flip BroadcastTo=broadcast_to Pad=pad
        sliding_window_view meshgrid array_split rot90 flipud fliplr""",
        "move",
        "none",
    ),
    rows(
        """asanyarray asfortranarray rollaxis permute_dims matrix_transpose atleast_3d concat hsplit
        broadcast_arrays vsplit unstack resize diagflat ix_ float16 float32 int64""",
        flops="none",
    ),
    rows("Unique=unique sort partition", "local statistic"),
    rows("argsort argpartition", "ranking"),
    rows("nonzero flatnonzero argwhere", "logical"),
    rows("searchsorted digitize", "bins"),
    rows("isscalar iscomplexobj ndim size", "layout"),
    # Making and writing.
    rows("zeros ones Fill=full eye identity tri", "blank", "none"),
    rows("Range=arange indices", "grid", "none"),
    rows("tril_indices triu_indices"),
    rows("ZerosLike=zeros_like OnesLike=ones_like", "blank fixed_shape layout", "none"),
    rows("full_like", "blank layout storing", "none", roles=("", "value")),
    rows("LinSpace=linspace", "grid", "output 2"),
    rows("logspace geomspace fftfreq rfftfreq", "grid"),
    _impure("empty empty_like", "blank layout self_contained", "none", uninitialized=True),
    _impure("ndarray recarray masked_all masked_all_like", "", "none", uninitialized=True),
    _fills("copyto", "choice storing", "none"),
    _fills("fill_diagonal", "choice", "none"),
    _scatters("put putmask", "choice storing", "none"),
    _scatters("place put_along_axis", "choice", "none"),
    # What leaves NumPy, or depends on more than values.
    rows("shape result_type", "layout sink"),
    _impure("save savez savez_compressed savetxt", "sink"),
    _impure("array2string array_repr array_str", "self_contained to_python"),
    _impure("may_share_memory shares_memory", "layout self_contained"),
    _impure("frombuffer as_strided", flops="none"),
    _impure("load", "reads_file", "none"),
    _impure("loadtxt genfromtxt fromfile fromregex", "reads_file"),
)
# Where an array's method differs from the function of its name, or there is no such function.
_METHODS = joined(
    _fills("fill", "choice storing", "none"),
    rows("sort partition", writes="first", roles=("target",)),
    _impure("resize", flops="none", writes="first", roles=("target",)),
    _fills("setfield", pure=False),
    _fills(" ".join(f"__i{name.rstrip('_')}__" for _, name in OPERATORS.values()), pure=False),
    _scatters("__setitem__", pure=False),
    _impure("byteswap", writes="optional"),
    _impure("tolist", "to_python", "none"),
    _impure("tobytes tofile", "to_python"),
)
# A method of any ufunc, unless a row gives its whole name.
_UFUNC_METHODS = joined(
    _with_out("reduce", flops="reduction"),
    _with_out("accumulate outer", flops="output"),
    _with_out("reduceat"),
    _scatters("at"),
    _with_out(
        "Sum~add.reduce Prod~multiply.reduce Max~maximum.reduce Min~minimum.reduce",
        flops="reduction",
    ),
    _with_out("fmax.reduce fmin.reduce", "guard", "reduction"),
    _with_out("bitwise_xor.reduce", "bitwise", "reduction"),
)


def _operator(op_type: str, name: str) -> Rows:
    flops = "matmul" if op_type == "MatMul" else "operator"
    table = rows(f"{op_type}={name}", "operator", flops)
    if hasattr(np.ndarray, f"__{(in_place := 'i' + name.rstrip('_'))}__"):
        _, update = _fills(op_type, "operator update", flops)[op_type]
        table[in_place] = f"Assign{op_type.removeprefix('Real')}", update
    return table


def _under_own_names(table: Rows) -> Rows:
    return {
        name: (name, Op(name, op.families & {"inverse", "linear_solve"}, True, flops=op.flops))
        for name, (_, op) in table.items()
    }


MODULES: dict[str, Rows] = {
    "numpy": _NUMPY,
    "numpy.ndarray": _METHODS,
    "numpy.ufunc": _UFUNC_METHODS,
    "numpy.random": joined(
        _impure("shuffle", "local", writes="first", roles=("target",)),
        _impure("permutation", "local"),
    ),
    "operator": joined(
        *(_operator(op_type, name) for op_type, name in OPERATORS.values()),
        rows("GetItem=getitem", "move operator selection view", "none"),
        rows("GetAttr=getattr", "move operator selection", "none"),  # of a table
        _scatters("SetItem=setitem", "move operator store storing", "none"),
    ),
    "builtins": joined(
        rows("Abs~abs", flops="output"),
        rows("round", "local", "output"),
        rows("sum", "fixed_shape reduction total"),
        rows("max min", "extreme fixed_shape reduction"),
        rows("float", "move reshape", "none"),
        rows("bool complex int", flops="none"),
        rows("all any divmod pow"),
        _impure("format repr str", flops="none"),
        _impure("print", "sink", "none"),
        _impure("list sorted tuple", "collector"),
        _impure(
            """callable classmethod dict enumerate filter frozenset getattr globals hasattr id
            isinstance issubclass iter len locals map next object property range reversed set
            setattr slice staticmethod super type vars zip""",
            "plumbing",
        ),
    ),
    "dask": joined(
        rows("getter getter_inline getter_nofancy getitem", "move selection", "none"),
        rows("finalize concatenate3 _concatenate2 concatenate_axes", "join move", "none"),
        rows("empty empty_like", "blank", "none", uninitialized=True),
        rows("nan_reduction", "skips_nan"),
    ),
    "copy": rows("copy deepcopy", "move reshape"),
    "math": joined(
        rows("Sqrt~sqrt Log~log exp sin cos tanh", flops="output"),
        rows("IsNan~isnan IsInf~isinf IsFinite~isfinite"),
    ),
    "matplotlib.pyplot": _impure("plot imshow", "plot"),
    "scipy.fft": _FFT,
    "scipy.linalg": _under_own_names(_LINALG),
    "scipy.ndimage": joined(
        rows("convolve correlate convolve1d correlate1d", "filter", "convolve"),
        rows("sobel prewitt laplace gaussian_laplace gaussian_gradient_magnitude", "filter"),
    ),
    "scipy.integrate": _impure("solve_ivp solve_bvp", "solver"),
    "scipy.interpolate": _impure(
        """griddata interpn interp1d RegularGridInterpolator LinearNDInterpolator PPoly BSpline
        CloughTocher2DInterpolator CubicSpline PchipInterpolator Akima1DInterpolator""",
        "marks_no_data",
    ),
    "scipy.stats": _impure(
        "binned_statistic binned_statistic_2d binned_statistic_dd", "marks_no_data"
    ),
    # The methods of any of its classes.
    "scipy.stats.*": _impure("support interval confidence_interval proportion_ci", "bounds"),
    "scipy.optimize": _impure(
        """minimize minimize_scalar root root_scalar least_squares lsq_linear linprog milp fsolve
        leastsq differential_evolution shgo fmin_l_bfgs_b fmin_bfgs fmin_cg fmin_ncg""",
        "solver",
    ),
    "scipy.sparse.linalg": _impure(
        "bicg bicgstab cg cgs gcrotmk gmres lgmres minres qmr tfqmr lsqr lsmr", "solver"
    ),
    "scipy.sparse.csgraph": _impure(
        "shortest_path dijkstra bellman_ford johnson floyd_warshall", "bounds"
    ),
    "scipy.spatial.KDTree": _impure("query", "bounds"),
    "scipy.spatial.cKDTree": _impure("query", "bounds"),
    "sklearn.model_selection": _impure("train_test_split", "local"),
    "sklearn.isotonic.*": _impure("predict transform", "marks_no_data"),
    "sklearn.preprocessing.OrdinalEncoder": _impure("transform", "marks_no_data"),
    "sklearn.metrics": _impure("roc_curve det_curve", "bounds"),
    "scipy.spatial.Delaunay": rows("find_simplex", "not_found"),
    "scipy.signal": rows("convolve2d correlate2d", "filter", "convolve"),
    "scipy.special": joined(
        rows("expit", "activation elementwise", "output"),
        rows("logit ndtri", "elementwise", "output"),
        rows("erfc gamma gammaln", flops="output"),
        rows("erf ndtr", "distribution", "output"),
        rows("softmax log_softmax", flops="input 5"),
        rows("logsumexp", flops="input 4"),
        rows("xlogy xlog1py", "guard"),
    ),
}
# The families of every call into a package, a module or a class.
_FAMILIES_BY_PREFIX = {
    "sink": ("IPython.", "logging.", "matplotlib.", "nbdebug.", "tqdm.", "warnings."),
    "self_contained": ("numpy.ma.", "numpy.ndarray.", "numpy.random.", "numpy.testing."),
    "guard": ("numpy.ma.", "sklearn.impute."),
    "plot": ("matplotlib.", "mpl_toolkits.", "plotly.", "seaborn."),
    "random": ("numpy.random.",),
    "checks_gaps": ("catboost.", "lightgbm.", "sklearn.", "xgboost."),
    "to_python": ("builtins.",),
}
# Calls into any other package may change an array that they are given.
_READERS = (
    *("numpy.", "operator.", "builtins.", "math.", "cmath.", "copy.", "IPython.", "matplotlib."),
    *("scipy.special.", "ufunc.", "dask."),
)
# Every function of these is pure, but for those that begin like the settings and tests below.
_PURE_MODULES = (
    *("cmath", "math", "numpy.fft", "numpy.linalg", "scipy.fft", "scipy.linalg", "scipy.ndimage"),
    *("scipy.signal", "scipy.spatial.distance", "scipy.special"),
)
_SETTINGS_AND_TESTS = ("set_", "register", "test", "show", "_")
# Elsewhere in NumPy, as in `numpy.ma`, a function of the same name does something more.
_PLAIN_NUMPY = ("numpy", "numpy.ndarray", "numpy.lib", "numpy.lib.stride_tricks")


def row_of_call(callee: str) -> tuple[str, Op]:
    """A callee's op type and row, without the families that go with its name."""
    owner, _, name = callee.rpartition(".")
    if owner.partition(".")[0] == "numpy":
        op_type, op = _row_in_numpy(owner, name)
    elif owner.partition(".")[0] in tables.PACKAGES:
        return tables.row_of_call(owner, name)
    elif owner.partition(".")[0] in (*frameworks.PACKAGES, "optax"):
        return frameworks.row_of_call(owner, name, _NUMPY)
    else:
        listed = MODULES.get(owner) or MODULES.get(f"{owner.rpartition('.')[0]}.*", {})
        op_type, op = listed.get(name) or _unlisted(name)
        if owner in ("scipy.special", "ufunc"):
            op = replace(op, takes_out=True)
        elif owner.startswith("ufunc.") and name in _UFUNC_METHODS:
            op = replace(_UFUNC_METHODS[name][1], pure=False)
        elif not callee.startswith(_READERS):
            op = replace(op, writes="optional")
    wholly_pure = owner in _PURE_MODULES and not name.startswith(_SETTINGS_AND_TESTS)
    families = checked(key for key, of in _FAMILIES_BY_PREFIX.items() if callee.startswith(of))
    return op_type, replace(op, pure=op.pure or wholly_pure, families=op.families | families)


def _row_in_numpy(owner: str, name: str) -> tuple[str, Op]:
    if isinstance(vars(np).get(ufunc := owner.removeprefix("numpy.")), np.ufunc):
        op_type = f"{ufunc}.{name}"
        if op_type in _UFUNC_METHODS:
            return _UFUNC_METHODS[op_type]
        return op_type, replace((_UFUNC_METHODS.get(name) or _unlisted(name))[1], name=op_type)
    if owner.startswith(("numpy.random", "numpy.polynomial")):
        return MODULES["numpy.random"].get(name) or _unlisted(name)
    listed = MODULES.get(owner, {}).get(name) or _NUMPY.get(name)
    op_type, op = listed or _unlisted(name)
    function = vars(np).get(name) if owner == "numpy" else None
    if isinstance(function, np.ufunc):
        flops = op.flops or ("" if function.signature else "output")
        roles = (*[""] * function.nin, "out")
        return op_type, replace(op, pure=True, takes_out=True, flops=flops, roles=roles)
    is_number_type = isinstance(function, type) and issubclass(function, np.number | np.bool_)
    # A function that NumPy dispatches on its arguments works on arrays, and on nothing else.
    is_pure = op.pure if listed else is_number_type or isinstance(function, type(np.sum))
    return op_type, replace(op, pure=is_pure and owner in _PLAIN_NUMPY)


def _unlisted(name: str) -> tuple[str, Op]:
    return name.strip("<>"), Op(name.strip("<>"))
