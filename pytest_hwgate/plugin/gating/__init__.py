"""From the marks of a test to its outcome: run, skip or error."""
