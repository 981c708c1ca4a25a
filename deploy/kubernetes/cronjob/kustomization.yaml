# A standing cluster and a nightly job: kubectl apply --kustomize deploy/kubernetes/cronjob
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
components: [../common]
resources:
  - scheduler.yaml
  - workers.yaml
  - cronjob.yaml
