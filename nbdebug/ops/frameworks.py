"""PyTorch's and JAX's functions and methods, by the last part of their names.

One that has no row here is taken for NumPy's of the same name. None is replayed, so none is pure.
"""

from __future__ import annotations

from dataclasses import replace

from nbdebug.ops.table import Op, Rows, joined, rows

PACKAGES = ("torch", "jax")
BACKWARD = "torch.autograd.backward."  # the callee of a backward op is this and its name

ROWS = joined(
    rows("Sub=sub,rsub Mul=mul Pow=pow,integer_pow", flops="output"),
    rows("RealDiv=div,true_divide FloorMod=mod,rem", flops="output"),
    rows("Add=add_any Equal=eq NotEqual=ne", flops="output"),
    rows("Less=lt LessEqual=le Greater=gt GreaterEqual=ge", flops="output"),
    rows(
        "Neg=neg Asin=asin Acos=acos Atan=atan Atan2=atan2 Atanh=atanh Acosh=acosh", flops="output"
    ),
    rows("Rsqrt=rsqrt", "division elementwise", "output"),
    rows("ClipByValue=clamp,clamp_min,clamp_max,hardtanh", flops="output 2"),
    rows("Relu=relu Relu6=relu6", "activation elementwise rectifier", "output"),
    rows(
        """Sigmoid=sigmoid,logistic LeakyRelu=leaky_relu Elu=elu Selu=selu Softplus=softplus gelu
        silu swish mish prelu hardswish hardsigmoid log_sigmoid logsigmoid""",
        "activation elementwise",
        "output",
    ),
    rows("erf lgamma digamma lerp addcmul addcdiv dropout", "elementwise", "output"),
    rows("logit erfinv", "elementwise", "output"),
    rows("Softmax=softmax LogSoftmax=log_softmax", "normalises takes_logits", "input 5"),
    rows("gumbel_softmax", "takes_logits", "input 5"),
    # A draw's logits are its second argument.
    rows("Categorical OneHotCategorical categorical", "random takes_logits"),
    rows("Bernoulli", "random takes_logit"),
    rows("logsumexp", "reduction", "input 4"),
    rows(
        """cross_entropy softmax_cross_entropy softmax_cross_entropy_with_integer_labels""",
        "loss takes_logits",
        "input 5",
    ),
    rows(
        "binary_cross_entropy_with_logits sigmoid_binary_cross_entropy",
        "loss takes_logit",
        "input 3",
    ),
    rows("mse_loss l1_loss smooth_l1_loss huber_loss", "loss pairs_up", "input"),
    rows("nll_loss binary_cross_entropy kl_div", "loss", "input"),
    rows("layer_norm batch_norm group_norm instance_norm rms_norm normalize", flops="output 5"),
    rows("xlogy xlog1py", "guard"),
    rows("norm=vector_norm,matrix_norm", flops="norm"),
    rows("Sum=reduce_sum Max=reduce_max Min=reduce_min Prod=reduce_prod", flops="input"),
    rows("topk kthvalue", "extreme selection"),
    rows("max_pool1d max_pool2d max_pool3d adaptive_max_pool2d", "extreme local", "input"),
    rows("avg_pool1d avg_pool2d avg_pool3d adaptive_avg_pool2d", "local", "input"),
    # Products.
    rows("MatMul~mm,bmm,mv", flops="matmul"),
    rows("MatMul~dot_general"),
    rows("linear", "bilinear product", "linear"),
    rows("addmm baddbmm", "bilinear product", "added_product"),
    rows("conv1d conv2d conv3d", "bilinear product", "conv"),
    rows("conv_general_dilated", "bilinear product"),
    rows(
        "conv_transpose1d conv_transpose2d conv_transpose3d", "bilinear product", "conv_transpose"
    ),
    rows("scaled_dot_product_attention", "attention", "attention"),
    rows("multi_head_attention_forward", "attention", "multi_head"),
    rows("native_multi_head_attention", "attention", "fused_multi_head"),
    rows("transformer_encoder_layer_fwd", "attention", "fused_encoder_layer"),
    rows("lstm gru rnn_tanh rnn_relu", "known", "recurrent"),
    rows("lstm_cell gru_cell", "known", "recurrent_cell"),
    rows("cdist cosine_similarity", "known"),
    # Moving, choosing and converting.
    rows(
        """Cast=to,type,type_as,float,double,half,bfloat16,long,int,bool,convert_element_type""",
        flops="none",
    ),
    rows(
        """Reshape~view,view_as,reshape_as,unflatten ExpandDims~unsqueeze Squeeze=squeeze
        flatten""",
        "move reshape view",
        "none",
    ),
    rows("Transpose~t,permute,movedim,transpose", flops="none"),
    rows("BroadcastTo~expand,expand_as,broadcast_in_dim unfold", "move view", "none"),
    rows("Split~chunk,split,unbind,narrow,select", "view", "none"),
    rows("ConcatV2=cat,concat repeat_interleave rev", "move", "none"),
    rows("GatherV2~gather,index_select,embedding,masked_select,slice,dynamic_slice", flops="none"),
    rows("masked_fill masked_scatter select_n dynamic_update_slice", "choice local", "none"),
    rows("scatter scatter_add index_add index_put", "choice local", "none"),
    rows(
        """copy~clone,contiguous,detach,cpu,cuda,numpy,stop_gradient,device_put,device_get
        array~tensor,as_tensor,from_numpy,Parameter""",
        flops="none",
    ),
    rows("tolist", "to_python", "none"),
    rows("Fill~zero,fill one_hot", flops="none"),
    rows("new_zeros new_ones new_full", "blank layout", "none"),
    rows("new_empty empty_strided", "blank layout", "none", uninitialized=True),
    # Given sizes, these only allocate.
    rows("array~Tensor,FloatTensor,DoubleTensor,LongTensor", flops="none", uninitialized=True),
    rows("canonical_mask generate_square_subsequent_mask", "masks", "none"),
    rows("rand randn randint randperm normal uniform", "random"),
    rows("rand_like randn_like randint_like", "layout random"),
    # Training.
    rows("backward save", "sink", "none"),
    rows("grad clip_grad_norm get_total_norm", "reads_gradients"),
    rows(
        """size dim ndimension numel nelement stride element_size data_ptr storage_offset
        is_contiguous is_floating_point is_complex is_tensor requires_grad retain_grad
        register_hook has_torch_function has_torch_function_unary has_torch_function_variadic
        none_or_dtype get_device check_arg_device arg_requires_grad get_seq_len""",
        "plumbing",
    ),
)
# Where the name alone would mislead.
BY_OWNER: dict[str, Rows] = {
    "jax.at": joined(
        rows("AtSet=set AtAdd=add AtMul=multiply,mul AtMin=min AtMax=max", "choice scatters"),
        rows("AtSub=subtract AtDiv=divide", "choice scatters"),
        rows("AtGet=get", "move selection"),
    ),
    "jax.lax": rows("Maximum=max Minimum=min LogicalAnd=and LogicalOr=or", flops="output"),
    "torch.amp.grad_scaler.GradScaler": rows("LossScale=scale", "scales_loss", "output"),
    "torch.Tensor": joined(
        rows("Assign~copy", "choice"),
        rows("resize resize_as", flops="none", uninitialized=True),
    ),
}
_PREFIXES = ("linalg_", "special_", "fft_")
_NOT_BY_NAME = (BACKWARD, "torch.nn.modules.", "torch.func.transformed.", "jax.jit.")


def row_of_call(owner: str, name: str, numpys: Rows) -> tuple[str, Op]:
    is_write = owner.startswith("torch") and name.endswith("_") and not name.endswith("__")
    plain = name.strip("_")
    for prefix in _PREFIXES:
        plain = plain.removeprefix(prefix)
    if f"{owner}.".startswith(_NOT_BY_NAME) and plain not in _HELPERS:
        return name, Op(f"framework_{name}")
    listed = BY_OWNER.get(owner, {}).get(plain) or ROWS.get(plain) or numpys.get(plain)
    op_type, op = listed or (plain, Op(f"framework_{plain}"))
    is_first = is_write and op.families.isdisjoint({"plumbing", "reads_gradients"})
    return op_type, replace(
        op,
        pure=False,
        takes_out=False,
        writes="first" if is_first else "",
        roles=("target",) if is_first else (),
    )


# In `torch.nn`, beside the modules.
_HELPERS = (
    "generate_square_subsequent_mask",
    "check_arg_device",
    "arg_requires_grad",
    "get_seq_len",
)
