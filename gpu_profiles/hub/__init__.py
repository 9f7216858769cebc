"""The parts that run inside JupyterHub."""
