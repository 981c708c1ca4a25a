# Whoever reaches a scheduler or a worker can run any code there, so only this namespace's pods may.
# The cluster's network plugin must enforce NetworkPolicy: one that does not ignores this in silence.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: only-this-namespace
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}
