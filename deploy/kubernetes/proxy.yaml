apiVersion: apps/v1
kind: Deployment
metadata:
  name: prerender-proxy
spec:
  replicas: 3
  selector:
    matchLabels: {app: prerender-proxy}
  template:
    metadata:
      labels: {app: prerender-proxy}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: prerender-proxy}
      containers:
        - name: prerender
          args: [proxy, --config, /etc/prerender/prerender.yaml]
          env:
            - name: PRERENDER_TOKEN
              valueFrom:
                secretKeyRef: {name: prerender-tokens, key: proxy}
            - {name: PRERENDER_NEGATIVE__REPLICATE, value: "true"}
          envFrom:
            - secretRef: {name: prerender-stores}
          resources:
            requests: {cpu: "1", memory: 384Mi}
            limits: {memory: 768Mi}
          lifecycle:
            # Time for the ingress to stop sending, before the listener closes.
            preStop:
              exec: {command: [sleep, "5"]}
---
apiVersion: v1
kind: Service
metadata:
  name: prerender-proxy
spec:
  selector: {app: prerender-proxy}
  ports:
    - {name: http, port: 80, targetPort: 8080}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: prerender-proxy
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: prerender-proxy}
