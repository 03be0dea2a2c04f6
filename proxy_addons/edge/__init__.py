"""The proxy's side of the control plane. Serving goes on without it.

client   the channel, reports of visits, and waits for renders
checks   asks for pages to be checked
fetches  what each crawler asked for and got
hints    signs in people's traffic that an input has moved
"""
