"""Calls of JAX's transformed functions, and what can be learnt from their jaxprs."""
