"""A remedy in the words of the library whose op it is for."""

from __future__ import annotations

from nbdebug.analysis.faults.causes import SHIFT
from nbdebug.analysis.faults.reasons import DIVIDE

# In order, so that the last of each is for all the rest.
_REPLACEMENTS = {
    "torch": {
        DIVIDE: "`a / torch.where(b == 0, 1, b)`",
        SHIFT: "Use `torch.softmax` or `torch.logsumexp`, which subtract the maximum first.",
        "`np.maximum(x, 0)`": "`x.clamp(min=0)`",
        "`expit`": "`torch.sigmoid`",
        "`x.astype(np.int64)`": "`x.long()`",
        "keepdims=": "keepdim=",
        "`scipy.special.": "`torch.special.",
        "`np.": "`torch.",
    },
    "jax": {
        DIVIDE: "`a / jnp.where(b == 0, 1, b)`",
        SHIFT: "Use `jax.nn.softmax` or `jax.nn.logsumexp`, which subtract the maximum first.",
        "`expit`": "`jax.nn.sigmoid`",
        "`scipy.special.": "`jax.scipy.special.",
        "`np.": "`jnp.",
    },
}


def translated(remedy: str, framework: str) -> str:
    for numpys, own in _REPLACEMENTS.get(framework, {}).items():
        remedy = remedy.replace(numpys, own)
    return remedy
