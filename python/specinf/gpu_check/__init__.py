"""Checks specinf's CUDA library against this machine's GPU and driver."""
