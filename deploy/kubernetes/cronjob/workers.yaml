apiVersion: apps/v1
kind: Deployment
metadata:
  name: workers
spec:
  replicas: 4
  selector:
    matchLabels: {app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/component: worker}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: worker
          image: daskcluster
          args: [dask, worker, "tcp://scheduler:8786", --nthreads, "4"]
          envFrom:
            - secretRef: {name: storage, optional: true}
          resources:
            requests: {cpu: "4", memory: 8Gi}
            limits: {memory: 8Gi}  # Dask reads this limit from the container
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
