"""Training distilgpt2: recording changes no bit, is quiet, and traces a planted overflow.

python -m benchmarks.distilgpt2

It needs torch and transformers, and downloads distilbert/distilgpt2 from Hugging Face.
"""

import hashlib
import time

import torch
from transformers import AutoModelForCausalLM

import nbdebug
from tests.support import record_source, run_source

STEPS, BATCH, LENGTH = 4, 2, 32
LAYER = "transformer.h.3.mlp.c_fc"
TRAINING = f"""
for step in range({STEPS}):
    optimizer.zero_grad()
    loss = model(input_ids=tokens[step], attention_mask=mask, labels=tokens[step]).loss
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    losses.append(loss.item())
    seconds.append(time.process_time())
"""


def prepared():
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2", use_kernels=False)
    model.train()
    mask = torch.ones(BATCH, LENGTH, dtype=torch.long)
    mask[1, -5:] = 0
    return {
        "__name__": "__main__",
        "torch": torch,
        "time": time,
        "model": model,
        "optimizer": torch.optim.AdamW(model.parameters(), lr=1e-5),
        "tokens": torch.randint(model.config.vocab_size, (STEPS, BATCH, LENGTH)),
        "mask": mask,
        "losses": [],
        "seconds": [time.process_time()],
    }


def outcome(names):
    """The bits that training left, its time, and that of its quickest step."""
    digest = hashlib.sha256(torch.get_rng_state().numpy())
    for weight in names["model"].parameters():
        digest.update(weight.detach().numpy())
        digest.update(weight.grad.contiguous().numpy())
    times = torch.tensor(names["seconds"], dtype=torch.float64).diff()
    names["model"] = names["optimizer"] = names["loss"] = None
    return (names["losses"], digest.hexdigest()), times.sum().item(), times.min().item()


def complaints(run):
    print(f"{run}, {run.kept_bytes / 1e6:.0f} MB kept of {run.budget_bytes / 1e6:.0f} MB")
    assert run.kept_bytes <= run.budget_bytes
    found = [finding for finding in nbdebug.diagnose(run) if finding.severity != "note"]
    for finding in found:
        print(f"  {finding.title} {finding.tensor}: {finding.message}")
    return found


def main():
    torch.set_num_threads(1)
    plain_bits, plain_total, plain_step = outcome(run_source(TRAINING, prepared()))
    run, names = record_source(TRAINING, prepared())
    bits, total, step = outcome(names)
    print(f"All {STEPS} steps: {plain_total:.1f} s plain, {total / plain_total:.2f}x recorded")
    print(f"The quickest: {plain_step:.2f} s plain, {step / plain_step:.2f}x recorded")
    assert bits == plain_bits, "recording changed the result"
    assert not complaints(run), "healthy training was not quiet"

    names = prepared()
    with torch.no_grad():
        names["model"].get_submodule(LAYER).weight[:, 7] = 3e38
    first, *_ = complaints(record_source(TRAINING, names)[0])
    assert LAYER in first.title + first.message and first.step == 0, "the overflow was not traced"


if __name__ == "__main__":
    main()
