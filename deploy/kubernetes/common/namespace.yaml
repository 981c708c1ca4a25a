apiVersion: v1
kind: Namespace
metadata:
  name: daskcluster
  labels:
    pod-security.kubernetes.io/enforce: restricted
