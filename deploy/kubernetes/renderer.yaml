apiVersion: apps/v1
kind: Deployment
metadata:
  name: prerender-renderer
spec:
  selector:
    matchLabels: {app: prerender-renderer}
  template:
    metadata:
      labels: {app: prerender-renderer}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: prerender-renderer}
      containers:
        - name: prerender
          args: [renderer, --config, /etc/prerender/prerender.yaml]
          env:
            - name: PRERENDER_TOKEN
              valueFrom:
                secretKeyRef: {name: prerender-tokens, key: renderer}
          # A renderer works out its slots from these limits.
          resources:
            limits: {cpu: "2", memory: 3Gi}
---
# Needs an adapter that offers `max(prerender_backlog_seconds)` as an external metric.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: prerender-renderer
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: prerender-renderer}
  minReplicas: 2
  # More than render.max_per_second can keep busy would only idle.
  maxReplicas: 10
  metrics:
    # The time that today's fleet needs for what is due, so twice the target doubles the fleet.
    - type: External
      external:
        metric: {name: prerender_backlog_seconds}
        target: {type: Value, value: "900"}
  behavior:
    scaleDown: {stabilizationWindowSeconds: 900}
