apiVersion: apps/v1
kind: Deployment
metadata:
  name: every-role
spec:
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 70
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: prerender
          image: prerender-proxy
          # Liveness asks only that the process answers, so a database outage restarts nothing.
          startupProbe:
            httpGet: {path: /livez, port: 9100}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /livez, port: 9100}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: 9100}
            periodSeconds: 5
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/prerender, readOnly: true}
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: settings, configMap: {name: prerender}}
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
