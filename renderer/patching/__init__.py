"""Proves by trials that a patch gives what a render would, as the last part of an experiment.

keeping       which of a render's values are kept for a patch
proving       one page's proofs, on each device
trials        renders a recording with other values, and compares a patch with that render
amounts       the proof for prices
counts        the proof for stock counts
availability  the proof for a product that sells out or comes back
discovery     finds the slots that explain how a page's numbers moved
"""
