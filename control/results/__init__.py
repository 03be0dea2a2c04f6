"""Commits what a render found. The rules that it follows are in `control.model`.

recorder    commits a result's pages, row and baseline together
duplicates  notices maintenance pages and junk URLs among the results
guard       holds a route whose renders have mostly gone bad
sharing     compares devices, and accepts one device's page for the others
rollback    puts previous snapshots back
decision    keeps the names that release 0.1.0 had
"""
