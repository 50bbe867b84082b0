# For Dask's Kubernetes operator. Set the image and the paths, put the storage keys into the secret
# cnvscale-storage, then: kubectl apply -f deploy/daskjob.yaml
# After a failure, delete the job and apply it again: it goes on from the finished blocks.
# The dashboard: kubectl port-forward service/cnvscale-scheduler 8787
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: cnvscale
spec:
  job:
    spec:
      # The operator removes the workers once this pod has ended, which one that restarts on failure never does.
      restartPolicy: Never
      automountServiceAccountToken: false
      containers:
        - name: job
          image: cnvscale:latest
          imagePullPolicy: IfNotPresent
          # The operator sets DASK_SCHEDULER_ADDRESS, and only the shell is sure to see it.
          command: [sh, -c, 'exec cnvscale call --scheduler "$DASK_SCHEDULER_ADDRESS" "$@"', sh]
          args: [--samples, "s3://bucket/samples.csv", -r, "s3://bucket/ref.fa", -o, "s3://bucket/out"]
          envFrom:
            - secretRef: {name: cnvscale-storage}
  cluster:
    spec:
      worker:
        replicas: 8
        spec:
          automountServiceAccountToken: false
          containers:
            - name: worker
              image: cnvscale:latest
              imagePullPolicy: IfNotPresent
              args: [dask, worker, --nthreads, "4", --no-dashboard]
              envFrom:
                - secretRef: {name: cnvscale-storage}
              resources:
                requests: {cpu: "3", memory: 4Gi}
                limits: {memory: 4Gi}
      scheduler:
        spec:
          automountServiceAccountToken: false
          containers:
            - name: scheduler
              image: cnvscale:latest
              imagePullPolicy: IfNotPresent
              args: [dask, scheduler, --port, "8786", --dashboard-address, ":8787", --preload, cnvscale.pipeline.dashboard]
              ports:
                - {name: tcp-comm, containerPort: 8786, protocol: TCP}
                - {name: http-dashboard, containerPort: 8787, protocol: TCP}
              readinessProbe:
                httpGet: {port: http-dashboard, path: /health}
        service:
          type: ClusterIP
          selector:
            dask.org/cluster-name: cnvscale
            dask.org/component: scheduler
          ports:
            - {name: tcp-comm, protocol: TCP, port: 8786, targetPort: tcp-comm}
            - {name: http-dashboard, protocol: TCP, port: 8787, targetPort: http-dashboard}
---
# Whoever reaches a scheduler can run code on it, so only this job's pods and the operator may.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: cnvscale
spec:
  podSelector:
    matchLabels: {dask.org/cluster-name: cnvscale}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {dask.org/cluster-name: cnvscale}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: dask-operator}
