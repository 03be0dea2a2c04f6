"""The console: static files, and the admin API as JSON for them.

server     binds, sets the security headers, and mounts the rest beside /metrics
sessions   signing in with a token, the cookie, and the CSRF check
gateway    POST /api/METHOD calls that method of Admin
hook       POST /hooks/changed, through which a site reports changed URLs
static/    ES modules and CSS, served as they are; start at app.js
"""
