apiVersion: v1
kind: Service
metadata:
  name: scheduler
spec:
  type: ClusterIP
  selector: {app.kubernetes.io/component: scheduler}
  ports:
    - {name: tcp-comm, port: 8786}
    - {name: http-dashboard, port: 8787}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: scheduler
spec:
  replicas: 1
  strategy: {type: Recreate}  # two schedulers behind one service would split the workers
  selector:
    matchLabels: {app.kubernetes.io/component: scheduler}
  template:
    metadata:
      labels: {app.kubernetes.io/component: scheduler}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: scheduler
          image: daskcluster
          args: [dask, scheduler]
          readinessProbe:
            httpGet: {path: /health, port: 8787}
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
