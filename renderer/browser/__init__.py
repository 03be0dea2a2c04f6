"""Chromium, driven by Playwright.

pool       lends tabs, and replaces the browser when it is worn, idle or lost
chromium   one browser and its driver, from launch to the last process
launching  where the executable is, and its flags
tab        one page in a context of its own, wiped between renders
profile    what a tab is set up with: device, language, cookies
"""
