"""The whole default job on generated data, from ten thousand rows to a million."""
