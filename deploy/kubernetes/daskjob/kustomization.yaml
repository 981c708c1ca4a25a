# A cluster that lives for one run, made by the Dask operator: kubectl apply --kustomize deploy/kubernetes/daskjob
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
components: [../common]
resources:
  - daskjob.yaml
