"""`specinf demo`, and the measuring harness that it shares with benchmarks/cpu_fill.py."""
