"""Chromium, driven by Playwright.

pool       lends tabs, and replaces the browser when it is old, idle or lost
chromium   finds, launches and closes one browser and its driver
tab        one page in a context of its own, wiped between renders
profile    what a tab is set up with: device, language, cookies
"""
