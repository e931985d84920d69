"""The state of one model, and the exact Markov kernels that move it."""
