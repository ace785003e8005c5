"""`python -m dsmvc_jax` is the `dsmvc` command."""

from dsmvc_jax.cli import main

main()
