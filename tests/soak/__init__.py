"""Thousands of Services on a real API server while everything around them fails. See docs/soak.md."""
