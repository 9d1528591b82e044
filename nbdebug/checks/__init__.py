"""Checks that need an op's operands alive. They note facts; `analysis` judges them."""
