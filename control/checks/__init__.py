"""Checks of single pages, between the probe's passes.

queue       runs them within the probe's rate: first those that a crawler waits for
hints       finds the pages that people's traffic suggests have changed
forwarding  passes requests to the control plane that runs the probe, where there are several
"""
