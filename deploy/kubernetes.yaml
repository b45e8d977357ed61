# A cluster of three servers. Set the image, and then:
#
#   kubectl create secret generic nextid --from-literal=password=choose-one --from-literal=cluster="$(openssl rand -hex 32)"
#   kubectl apply -f deploy/kubernetes.yaml
#
# To grow, raise replicas, and once the new pods are ready, add them to NEXTID_CLUSTER.
# Before you lower replicas, run `nextid cluster remove` for each pod that will go.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: nextid
spec:
  replicas: 3
  serviceName: nextid-members
  # No server is ready until all three have started.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: nextid}
  template:
    metadata:
      labels: {app: nextid}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      # The shutdown's delay and time-out, and time to hand ranges back.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: nextid}
      containers:
        - name: nextid
          image: nextid
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - {name: NEXTID_CLUSTER, value: "nextid-0.nextid-members:7379,nextid-1.nextid-members:7379,nextid-2.nextid-members:7379"}
            - {name: NEXTID_CLUSTER_ADDR, value: "$(POD_NAME).nextid-members:7379"}
            # The rest of the container's memory is for etcd.
            - {name: NEXTID_MEMORY_LIMIT, value: 1gb}
            - {name: NEXTID_SHUTDOWN_DELAY, value: 5s}
            - {name: NEXTID_LOG_FORMAT, value: json}
            - name: NEXTID_CLUSTER_SECRET
              valueFrom:
                secretKeyRef: {name: nextid, key: cluster}
            - name: NEXTID_REQUIREPASS
              valueFrom:
                secretKeyRef: {name: nextid, key: password}
          ports:
            - {name: redis, containerPort: 6379}
            - {name: cluster, containerPort: 7379}
            - {name: http, containerPort: 9379}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            failureThreshold: 2
          # It does not depend on etcd, since a restart would not mend that.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
          resources:
            requests: {cpu: 500m, memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: nextid
spec:
  selector: {app: nextid}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
---
# This gives each pod its name, which the others need before it is ready.
apiVersion: v1
kind: Service
metadata:
  name: nextid-members
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: nextid}
  ports:
    - {name: cluster, port: 7379, targetPort: cluster}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nextid
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: nextid}
