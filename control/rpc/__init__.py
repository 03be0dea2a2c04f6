"""The gRPC server. Servicers only translate, and the work is done below them.

server       binds, and adds health and reflection
interceptor  authenticates every call, and turns our errors into status codes
audit        records who changed what
expectations changes that are refused if the state has moved since the caller saw it
paging       page sizes and tokens
admin        the Admin servicer, with alerts, operations, probe, site and snapshots as its parts
nodes        the Edge and Render servicers, which proxies and renderers call
service      the two servicers behind the service listener
"""
