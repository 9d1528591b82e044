"""The Recorder, its compiled core, and what it keeps.

Every execution is timed and checked, but these measurements are partial:

- A large partial sum, such as `a + b` in `a + b + c`, is not read if its operands' sizes rule out
  an overflow. It then has a norm only in one execution of 16, and in the steps that are kept.
- In steps that are not kept, temporaries of up to 2 KB are left out of the peak.
- An op's bytes are those of its new outputs. That is 0 for a view or a result in place, and leaves
  out temporaries inside a call.

Nodes past the first 17,000 count towards the budget.
"""
