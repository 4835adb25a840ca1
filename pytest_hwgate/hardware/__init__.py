"""Frozen descriptions of devices and machines."""
