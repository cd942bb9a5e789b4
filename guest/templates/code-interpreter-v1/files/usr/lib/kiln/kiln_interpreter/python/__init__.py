"""The Python kernel, on IPython's library."""
