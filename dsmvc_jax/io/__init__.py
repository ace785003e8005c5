"""Reads users' files as views."""

from dsmvc_jax.io.dataset import Dataset, read_views

__all__ = ["Dataset", "read_views"]
