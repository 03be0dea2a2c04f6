"""Tells a webhook when something needs a person, and when it no longer does.

conditions  what is watched: health checks, holds, the canary and the site report
rules       when a condition becomes a message, and when a message is tried again
webhook     a message's two forms, and one attempt to post it
alerter     the job, which one control plane runs at a time
"""
