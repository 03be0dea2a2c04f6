"""The gRPC server. Servicers only translate; the work is done in the other subpackages.

server   binds, and adds health and reflection
guard    authenticates every call, and turns our errors into status codes
audit    who changed what
paging   page sizes and tokens
admin, edge, render   one servicer each; `operations` and `probe` are parts of admin
service  the two servicers behind the service listener
"""
