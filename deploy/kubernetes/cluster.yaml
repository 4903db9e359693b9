# A standing cluster for the dask-kubernetes operator: a scheduler, CPU workers and a group of GPU workers.
# Replace registry.example.org, and apply network-policy.yaml first. See docs/deploy.md.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: topictree
spec:
  scheduler:
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true}
      containers:
        - name: scheduler
          image: registry.example.org/topictree:cpu
          args: [dask, scheduler, --port, "8786", --no-dashboard, --dashboard-address, ":8787"]
          ports:
            - {name: tcp-comm, containerPort: 8786, protocol: TCP}
            - {name: http-dashboard, containerPort: 8787, protocol: TCP}  # the operator scales through it
          readinessProbe:
            httpGet: {port: http-dashboard, path: /health}
          resources:
            requests: {cpu: "1", memory: 1Gi}
    service:
      type: ClusterIP  # never NodePort or LoadBalancer: a scheduler runs whatever it is sent
      selector:
        dask.org/cluster-name: topictree
        dask.org/component: scheduler
      ports:
        - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
        - {name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP}
  worker:
    replicas: 4
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true}
      containers:
        - name: worker
          image: registry.example.org/topictree:cpu
          # The operator sets DASK_WORKER_NAME and DASK_SCHEDULER_ADDRESS.
          args: [dask, worker, --name, $(DASK_WORKER_NAME), --nthreads, "1", --memory-limit, 2GiB,
                 --dashboard-address, "127.0.0.1:0"]
          envFrom:
            - secretRef: {name: topictree-store}
          resources:
            limits: {cpu: "1", memory: 2Gi}
---
# nTSNTM trains on these alone. Every other stage uses them and the workers above.
apiVersion: kubernetes.dask.org/v1
kind: DaskWorkerGroup
metadata:
  name: topictree-gpu
spec:
  cluster: topictree
  worker:
    replicas: 2
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: worker
          image: registry.example.org/topictree:cuda
          args: [dask, worker, --name, $(DASK_WORKER_NAME), --nthreads, "1", --memory-limit, 8GiB,
                 --dashboard-address, "127.0.0.1:0"]
          envFrom:
            - secretRef: {name: topictree-store}
          resources:
            limits: {cpu: "2", memory: 8Gi, nvidia.com/gpu: "1"}
          volumeMounts:
            - {name: shared-memory, mountPath: /dev/shm}  # NCCL needs more than the default 64 MB
      volumes:
        - name: shared-memory
          emptyDir: {medium: Memory, sizeLimit: 1Gi}
