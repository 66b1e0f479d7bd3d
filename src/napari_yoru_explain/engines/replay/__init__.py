"""The engine for CUDA: the plain pass's own kernels, replayed as graphs on several streams."""
