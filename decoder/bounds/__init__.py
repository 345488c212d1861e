"""Bounds on what any signal within a budget can do to a decision.

docs/reference/proofs.md derives them. Shapes use B for trials, C for channels, T for a window's
samples, F for filters, K for classes and N for the raw samples that a window remembers.
"""
