# One run on GPU workers that the dask-kubernetes operator starts for it and removes afterwards.
# Replace registry.example.org and the two URLs, and apply network-policy.yaml first. See docs/deploy.md.
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: topictree-run
spec:
  job:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true}
      containers:
        - name: client
          image: registry.example.org/topictree:cpu
          args:
            - topictree
            - run
            - s3://my-bucket/corpus/
            - --out
            - s3://my-bucket/runs/first
            - --config
            - /opt/topictree/configs/s3-cluster.yaml
            - --scheduler
            - $(DASK_SCHEDULER_ADDRESS)  # set by the operator
            # A GPU node can take many minutes to appear.
            - --set=cluster.min_workers=2
            - --set=cluster.wait_seconds=3600
            - --set=cluster.require_gpus=true
          env:
            - {name: DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT, value: 600s}  # the scheduler starts when this pod does
          envFrom:
            - secretRef: {name: topictree-store}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
  cluster:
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
            dask.org/cluster-name: topictree-run
            dask.org/component: scheduler
          ports:
            - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
            - {name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP}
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
