"""The proxy's side of the control plane. Serving goes on without it."""
