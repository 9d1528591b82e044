"""Words that are the libraries' own, and so no secret. What is not listed is withheld."""

from __future__ import annotations

import re

import numpy as np

from nbdebug.ops import family

# Their string arguments choose what is computed, which the stepper and the profiler need.
ARRAY_LIBRARIES = ("numpy.", "scipy.", "operator.", "pandas.", "xarray.", "torch.", "jax.")

OPTIONS = family(
    """a c f k l r u no equiv safe same_kind same_value unsafe raise wrap clip ignore warn call
    print log left right big little native swap full same valid constant edge linear_ramp maximum
    mean median minimum reflect symmetric empty even odd xy ij quicksort mergesort heapsort stable
    introselect sort table fro nuc reduced complete raw economic backward ortho forward greedy
    optimal auto fd doane scott stone rice sturges sqrt inverted_cdf averaged_inverted_cdf
    closest_observation interpolated_inverted_cdf hazen weibull linear median_unbiased
    normal_unbiased lower higher midpoint nearest fb bf b cpu svd eigh cholesky nan inf -inf nat
    following preceding modifiedfollowing modifiedpreceding mirror grid-constant grid-mirror
    grid-wrap fill symm circular interp direct fft pad gust line smooth antireflect low high band
    stop lowpass highpass bandpass bandstop ba zpk sos density spectrum psd complex real magnitude
    angle phase boxcar triang blackman hamming hann bartlett flattop parzen bohman blackmanharris
    nuttall barthann cosine exponential tukey taylor lanczos kaiser gaussian chebwin fir iir gen sym
    her pos general diagonal tridiagonal banded hermitian gesdd gesvd gelsd gelsy gelss ev evd evr
    evx gv gvd gvx n t braycurtis canberra chebyshev cityblock correlation dice euclidean jaccard
    jensenshannon mahalanobis minkowski rogerstanimoto russellrao seuclidean sokalsneath sqeuclidean
    yule taxicab chessboard tovector tomatrix explicit nhwc nchw ndhwc ncdhw
    quick heap merge true false ms us ns ps fs as __main__
    inner outer cross index columns coerce any all first last sum count std var min max size
    category string csr csc coo"""
)
# The attributes of a node whose strings are names of tensors, types, nodes or methods.
NAMING_ATTRIBUTES = family(
    """variable value_type output_dtypes _output_names _class frame_name shared_name body cond f
    then_branch else_branch branches equation padding data_format mode method auto_pad direction
    activations coordinate_transformation_mode nearest_mode keep_aspect_ratio_policy reduction
    approximate fused_ops round_mode layer parameter phase forward jitted first_operand checked
    bad_task_keys
    passes replay call inner_expression lazy"""
)
# What libraries say about arrays. The rest of an exception's message may be the program's text.
MESSAGE_WORDS = family(
    """a aligned all allocate allowed along an and any are argument arguments array arrays as
    assertion assign assignment at attribute axes axis be been between bool boolean bounds broadcast
    but by callable can cannot cast column columns concatenation contain contains converge convert
    converted core could data defined definite did different dim dimension dimensional dimensions
    directory divide division do does domain dtype element elements empty encountered equal error
    exactly exceeded expected expecting failed features feed file finite fit float for found from
    function given got greater has have implemented in incompatible inconsistent index indices inf
    infinite infinity infs inhomogeneous input inputs instead int integer integers into invalid is
    it iterable its key large least length less like list literal many match math matrix maximum
    memory minimum mismatch missing more must name nan nans negative no node none not number numbers
    object of on one only op operand operands operation or out output overflow placeholder positive
    provided range rank read-only required requires reshape rows same samples scalar sequence
    setting shape shapes should singular size sizes small square str string subscriptable such
    supported tensor than that the this to together too tuple type types unable unpack unsupported
    value values variables vector was were when which while with x y zero"""
)

_TYPE_CODE = (
    r"[<>=|]?(?:[?a-zA-Z]\d{0,3}|(?:[mM]8|datetime64|timedelta64)(?:\[\d*[a-zA-Z]{1,2}\])?)"
)
_DTYPE = re.compile(
    rf"{_TYPE_CODE}(?:, ?{_TYPE_CODE})*"
    r"|(?:b?float|q?u?int|complex)\d{1,3}(?:_e\dm\d[a-z]{0,4})?"
    "|string|resource|variant"
)


def is_dtype(text: str) -> bool:
    text = text.removesuffix("_ref")
    return text in np.sctypeDict or bool(_DTYPE.fullmatch(text))


def is_option(text: str) -> bool:
    return text.lower() in OPTIONS or is_dtype(text)
