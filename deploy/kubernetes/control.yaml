apiVersion: apps/v1
kind: Deployment
metadata:
  name: prerender-control
spec:
  replicas: 2
  selector:
    matchLabels: {app: prerender-control}
  template:
    metadata:
      labels: {app: prerender-control}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: prerender-control}
      containers:
        - name: prerender
          args: [control, --config, /etc/prerender/prerender.yaml]
          env:
            - name: PRERENDER_TOKEN
              valueFrom:
                secretKeyRef: {name: prerender-tokens, key: admin}
            - {name: PRERENDER_NEGATIVE__REPLICATE, value: "true"}
          envFrom:
            - secretRef: {name: prerender-stores}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 1Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: prerender-control
spec:
  clusterIP: None
  # Or the name would vanish while no plane is ready, as in a database outage, and gRPC waits up to
  # two minutes before it looks a missing name up again.
  publishNotReadyAddresses: true
  selector: {app: prerender-control}
  ports:
    - {name: grpc, port: 50051}
    - {name: console, port: 8081}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: prerender-control
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: prerender-control}
