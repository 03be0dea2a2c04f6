"""`prerender doctor`: is everything around the system as it needs to be? It changes no setting.

command     runs the checks and prints them
diagnosis   what a check answers
running     the control plane, if there is one, and the sites that it serves
services    the browser, the store and Redis
sites       the origin, its bypass secret, render loops, and a CDN in front
"""
