# Three coordinators in the namespace `flakelease`. docs/deployment.md has the steps.
apiVersion: v1
kind: Service
metadata:
  name: peers
  namespace: flakelease
spec:
  clusterIP: None
  # A node turns ready only once it has reached its peers, so their names must resolve first.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: flakelease
  ports:
    - { name: client, port: 7400 }
    - { name: peer, port: 7500 }
---
apiVersion: v1
kind: Service
metadata:
  name: flakelease
  namespace: flakelease
spec:
  selector:
    app.kubernetes.io/name: flakelease
  ports:
    - { name: client, port: 7400 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: flakelease
  namespace: flakelease
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: flakelease
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: flakelease
  namespace: flakelease
spec:
  serviceName: peers
  replicas: 3
  # One at a time would deadlock: the first pod cannot turn ready without a second.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: flakelease
  template:
    metadata:
      labels:
        app.kubernetes.io/name: flakelease
    spec:
      automountServiceAccountToken: false
      # The service's name would put FLAKELEASE_* variables in the environment.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: flakelease
      containers:
        - name: flakelease
          image: registry.example.com/flakelease:0.1.1
          args:
            - serve
            - --name=$(POD)
            - --data-dir=/data/node
            - --listen=0.0.0.0:7400
            - --peer-listen=0.0.0.0:7500
            - --advertise=https://$(POD).peers.flakelease.svc:7400
            - --peer-advertise=https://$(POD).peers.flakelease.svc:7500
            - --ca=/certs/ca.pem
            - --cert=/certs/node.pem
            - --key=/certs/node.key
            - --tokens=/certs/tokens
            - --log-format=json
          env:
            - name: POD
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
          ports:
            - { name: client, containerPort: 7400 }
            - { name: peer, containerPort: 7500 }
          # /livez asks nothing of the peers, so a lost quorum does not restart the survivors.
          startupProbe:
            httpGet: { path: /livez, port: client, scheme: HTTPS }
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: { path: /livez, port: client, scheme: HTTPS }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: client, scheme: HTTPS }
            periodSeconds: 2
          resources:
            requests: { cpu: 250m, memory: 256Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: certs, mountPath: /certs, readOnly: true }
      volumes:
        - name: certs
          secret: { secretName: flakelease-node }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 2Gi }
