# Without this, any pod in Kubernetes can run code on the workers, with their credentials.
# It needs a network plugin that enforces policies.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: topictree
spec:
  podSelector:
    matchExpressions: &members
      - {key: dask.org/cluster-name, operator: In, values: [topictree, topictree-run]}
  policyTypes: [Ingress]
  ingress:
    # On every port, because workers and training ranks listen on ports that the system chooses.
    - from:
        - podSelector:
            matchExpressions: *members
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: dask-operator}
          podSelector:
            matchLabels: {app.kubernetes.io/name: dask-kubernetes-operator}
      ports:
        - {port: 8786, protocol: TCP}
        - {port: 8787, protocol: TCP}
