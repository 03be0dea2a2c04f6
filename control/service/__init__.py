"""The control plane's side of the service listener. Its servicers are in rpc/service.py.

pages       recaching and finding pages, as Prerender.io's management calls mean them
clearing    purges by pattern, in the background
darkroom    screenshots that wait for a renderer
"""
