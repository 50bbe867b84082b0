"""Simulated samples with known CNVs, for the demo and the tests."""
