"""What kiln-build puts into a sandbox of `base`, to pull images and to make layers.

It runs as root, and trusts kiln-build. Images, archives and commands are hostile, but can harm only
this sandbox. kiln-build trusts nothing that it says.
"""
