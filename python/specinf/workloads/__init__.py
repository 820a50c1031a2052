"""Ordinary PyTorch programs for the demo, the benchmarks and the tests.

They know nothing of specinf, and give it no hint of where a step begins.
"""
