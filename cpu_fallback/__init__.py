"""The NumPy backend: the readable definition of what the GPU backend computes."""
