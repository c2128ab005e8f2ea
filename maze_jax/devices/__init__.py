"""Devices and hosts: placing arrays, sharding weights, and agreeing between processes."""
