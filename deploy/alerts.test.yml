# promtool test rules deploy/alerts.test.yml
rule_files: [alerts.yml]
tests:
  - name: a healthy system is quiet
    interval: 1m
    input_series:
      - {series: 'prerender_health{check="backlog"}', values: 0x90}
      - {series: prerender_surveyed_timestamp_seconds, values: 0+60x90}
      - {series: 'prerender_urls{state="due"}', values: 5x90}
      - {series: prerender_paused, values: 0x90}
      - {series: 'prerender_results_total{outcome="rendered"}', values: 0+9x90}
      - {series: 'prerender_memory_bytes{node="a"}', values: 1x90}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 80m, exp_samples: []}

  - name: each fault has its alert
    interval: 1m
    input_series:
      - {series: 'prerender_health{check="holds"}', values: 3x90}
      - {series: 'prerender_health{check="silent_nodes"}', values: 1x90}
      - {series: prerender_surveyed_timestamp_seconds, values: 0x90}
      - {series: 'prerender_urls{state="due"}', values: 5x90}
      - {series: prerender_paused, values: 0x90}
      - {series: 'prerender_memory_bytes{node="a"}', values: _x70 1 stale}
      - {series: 'prerender_memory_bytes{node="b"}', values: _x72 1 stale}
      - {series: 'prerender_memory_bytes{node="c"}', values: _x74 1 stale}
      - {series: 'prerender_memory_bytes{node="d"}', values: _x76 1 stale}
      - {series: 'prerender_memory_bytes{node="e"}', values: _x78 1x9}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 80m
        exp_samples:
          - {labels: '{alertname="PrerenderCheckBad"}', value: 1}
          - {labels: '{alertname="PrerenderCheckNeedsWatching"}', value: 1}
          - {labels: '{alertname="PrerenderNoTrafficData"}', value: 1}
          - {labels: '{alertname="PrerenderStoreUnread"}', value: 1}
          - {labels: '{alertname="PrerenderRenderingStalled"}', value: 1}
          - {labels: '{alertname="PrerenderProcessesRestarting"}', value: 1}

  - name: so has silence
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="PrerenderControlPlaneAbsent"}', value: 1}
