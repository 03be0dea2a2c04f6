"""Experiments: a page is rendered against its recorded answers, with some of their values altered.

A field whose alteration moves the snapshot is shown, and the rest are hidden. No data request
reaches the origin.

queue         keeps recent recordings, and runs the experiments that the control plane asks for
experiment    one page's experiment: which fields are tried, and what is concluded
search        finds the hidden fields in few page loads
alterations   the values that a field is given
replay        answers a page's requests from a recording
"""
