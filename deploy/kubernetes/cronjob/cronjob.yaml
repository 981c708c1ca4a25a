apiVersion: batch/v1
kind: CronJob
metadata:
  name: nightly
spec:
  schedule: "0 2 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid  # each date takes its cluster ids from the one before
  jobTemplate:
    spec:
      backoffLimit: 3
      podFailurePolicy:
        rules:
          # Wrong input (2) and drift (3) would end the same way again.
          - action: FailJob
            onExitCodes: {operator: In, values: [2, 3]}
          # An evicted run goes on from its checkpoint, and does not use up a retry.
          - action: Ignore
            onPodConditions: [{type: DisruptionTarget, status: "True"}]
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
          containers:
            - name: job
              image: daskcluster
              args: [daskcluster, run, /jobs/nightly.yaml]
              env:
                - {name: DASK_SCHEDULER_ADDRESS, value: "tcp://scheduler:8786"}
              envFrom:
                - secretRef: {name: storage, optional: true}
              resources:
                requests: {cpu: "1", memory: 2Gi}
                limits: {memory: 2Gi}
              securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
              volumeMounts:
                - {name: jobs, mountPath: /jobs}
          volumes:
            - {name: jobs, configMap: {name: jobs}}
