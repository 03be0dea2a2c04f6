# Prometheus alert rules. docs/monitoring.md says what to scrape.
#
# Thresholds live in the health checks, so that alerts, the console and `prerender health` agree.
# The other rules cover what a control plane cannot say of itself.
groups:
  - name: prerender
    rules:
      - alert: PrerenderCheckBad
        expr: max by (check) (prerender_health) == 3
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The check {{ $labels.check }} is bad"
          description: "`prerender health` gives the figure, and what to do."

      - alert: PrerenderCheckNeedsWatching
        # At least 2, so that a check that swings between watch and bad is not missed by both.
        expr: max by (check) (prerender_health) >= 2
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The check {{ $labels.check }} has needed watching for 30 minutes"
          description: "`prerender health` gives the figure, and what to do."

      - alert: PrerenderNoTrafficData
        expr: max by (check) (prerender_health{check=~"silent_nodes|crawler_traffic"}) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "No proxy or no crawler has been heard from ({{ $labels.check }})"
          description: "Check that the proxies run, and that the CDN or balancer sends crawlers to them."

      - alert: PrerenderControlPlaneAbsent
        expr: absent(prerender_surveyed_timestamp_seconds)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No control plane can be scraped"
          description: "Stored pages are still served, but nothing is rendered and no change is found."

      - alert: PrerenderStoreUnread
        expr: time() - max(prerender_surveyed_timestamp_seconds) > 120
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No control plane has read the store for {{ $value | humanizeDuration }}"
          description: "Every figure of the cluster is that old. See the control plane's log."

      - alert: PrerenderRenderingStalled
        expr: >-
          max(prerender_urls{state="due"}) > 0
          and on () max(prerender_paused) == 0
          unless on () sum(increase(prerender_results_total[10m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} URLs are due, and no render is ending"
          description: "See `prerender queue`, and the renderers' logs."

      - alert: PrerenderProcessesRestarting
        expr: >-
          count(max_over_time(prerender_memory_bytes[15m]))
          > 2 * count(prerender_memory_bytes) + 2
        labels: {severity: warning}
        annotations:
          summary: "Processes keep being replaced"
          description: "Look for the event role_died in the log."
