"""The record of what a snapshot was made from, which the control plane repeats to check the page.

recording      picks a render's inputs from its traffic, and describes each
repeating      which requests may be repeated, and which only a render can make
carrying       the tokens, cookies and times that a request took from earlier answers
content        what a crawler reads in a snapshot, and which values it quotes
templates      a page's template, and the traits that set the page apart within it
observations   the record as it is sent, with the whole answers that probe rules need
"""
