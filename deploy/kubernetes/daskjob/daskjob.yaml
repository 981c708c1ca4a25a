# The operator gives the workers and the job DASK_SCHEDULER_ADDRESS, and removes the cluster afterwards.
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: segments
spec:
  job:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext: &pod-security {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: job
          image: daskcluster
          # The operator starts this pod together with the cluster, whose nodes may take minutes to come.
          args: [daskcluster, run, /jobs/nightly.yaml, --worker-timeout, "900"]
          env:
            - {name: DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT, value: 900s}
          envFrom: &storage
            - secretRef: {name: storage, optional: true}
          resources: &small
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext: &container-security {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: jobs, mountPath: /jobs}
      volumes:
        - {name: jobs, configMap: {name: jobs}}
  cluster:
    spec:
      scheduler:
        service:
          type: ClusterIP
          selector: {dask.org/cluster-name: segments, dask.org/component: scheduler}
          ports:
            - {name: tcp-comm, port: 8786, protocol: TCP}
            - {name: http-dashboard, port: 8787, protocol: TCP}
        spec:
          automountServiceAccountToken: false
          securityContext: *pod-security
          containers:
            - name: scheduler
              image: daskcluster
              args: [dask, scheduler]
              ports:
                - {name: http-dashboard, containerPort: 8787, protocol: TCP}
              readinessProbe:
                httpGet: {path: /health, port: http-dashboard}
              resources: *small
              securityContext: *container-security
      worker:
        replicas: 4
        spec:
          automountServiceAccountToken: false
          securityContext: *pod-security
          containers:
            - name: worker
              image: daskcluster
              args: [dask, worker, --name, $(DASK_WORKER_NAME), --nthreads, "4"]
              envFrom: *storage
              resources:
                requests: {cpu: "4", memory: 8Gi}
                limits: {memory: 8Gi}  # Dask reads this limit from the container
              securityContext: *container-security
