"""The gRPC interface, package `prerender.v1`. `scripts/generate-protos` rewrites the Python.

admin    operators: the CLI, the console and grpcurl
edge     proxy workers
render   renderers
"""
