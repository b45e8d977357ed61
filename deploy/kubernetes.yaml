# Three servers on an etcd that you run already. Set the image and NEXTID_ETCD, and then:
#
#   kubectl create secret generic nextid --from-literal=password=choose-one
#   kubectl apply -f deploy/kubernetes.yaml
#
# Only filters need the volumes. Without filters, a Deployment with an emptyDir does as well.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: nextid
spec:
  replicas: 3
  serviceName: nextid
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
            - {name: NEXTID_ETCD, value: "etcd-0.etcd:2379,etcd-1.etcd:2379,etcd-2.etcd:2379"}
            - {name: NEXTID_SHUTDOWN_DELAY, value: 5s}
            - {name: NEXTID_LOG_FORMAT, value: json}
            - name: NEXTID_ADVERTISE
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - name: NEXTID_REQUIREPASS
              valueFrom:
                secretKeyRef: {name: nextid, key: password}
          ports:
            - {name: redis, containerPort: 6379}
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
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 1Gi}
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
          requests: {storage: 4Gi}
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
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nextid
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: nextid}
