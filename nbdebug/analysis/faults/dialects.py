"""A remedy in the words of the library whose op it is for."""

from __future__ import annotations

_DIVIDE = "`np.divide(a, b, out=np.zeros_like(a), where=b != 0)`"
_SHIFTED = "Subtract the maximum before `exp`: `np.exp(x - x.max(axis=-1, keepdims=True))`."
# In order, so that the last of each is for all the rest.
_REPLACEMENTS = {
    "torch": {
        _DIVIDE: "`a / torch.where(b == 0, 1, b)`",
        _SHIFTED: "Use `torch.softmax` or `torch.logsumexp`, which subtract the maximum first.",
        "`np.maximum(x, 0)`": "`x.clamp(min=0)`",
        "`expit`": "`torch.sigmoid`",
        "`x.astype(np.int64)`": "`x.long()`",
        "keepdims=": "keepdim=",
        "`scipy.special.": "`torch.special.",
        "`np.": "`torch.",
    },
    "jax": {
        _DIVIDE: "`a / jnp.where(b == 0, 1, b)`",
        _SHIFTED: "Use `jax.nn.softmax` or `jax.nn.logsumexp`, which subtract the maximum first.",
        "`expit`": "`jax.nn.sigmoid`",
        "`scipy.special.": "`jax.scipy.special.",
        "`np.": "`jnp.",
    },
}


def translated(remedy: str, framework: str) -> str:
    for numpys, own in _REPLACEMENTS.get(framework, {}).items():
        remedy = remedy.replace(numpys, own)
    return remedy
