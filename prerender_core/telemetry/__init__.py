"""What a process says about itself.

catalogue   every metric, once: the source of /metrics and of docs/metrics.md
meters      one process's figures, cheap enough for the request path
exposition  figures as Prometheus text
endpoints   /metrics, /livez and /readyz
uplink      heartbeats to the control plane, and overridden settings from it
companion   runs beside each role: heartbeat, endpoints, loop lag and the health line
"""
