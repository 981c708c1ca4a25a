# What ../cronjob and ../daskjob share. Set your image here, and your job in nightly.yaml.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
namespace: daskcluster
images:
  - name: daskcluster
    newName: registry.example.com/daskcluster
    newTag: 0.2.0
resources:
  - namespace.yaml
  - network-policy.yaml
configMapGenerator:
  - name: jobs
    files: [nightly.yaml]
    options:
      disableNameSuffixHash: true  # Kustomize would not rename the reference inside a DaskJob
