"""Penchant beside its peers. Run `python -m benchmarks`; docs/benchmarks.md has the method."""
