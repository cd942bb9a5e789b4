"""The server that E2B's code interpreter SDKs call, and its kernels. See docs/interpreter.md.

The first process imports the libraries, and becomes the spawner. It forks the server, and at the
server's word each kernel. All of it runs inside one sandbox, and guards nothing against its tenant.
"""
