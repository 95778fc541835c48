# Writes each node's metrics where node_exporter's textfile collector reads them.
# Build the image from the Containerfile, and put its name below.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: kubepki
  namespace: kube-system
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: kubepki}
  template:
    metadata:
      labels: {app.kubernetes.io/name: kubepki}
    spec:
      automountServiceAccountToken: false
      tolerations: [{operator: Exists}]
      containers:
        - name: kubepki
          image: kubepki:0.1.0
          command:
            - sh
            - -c
            - |
              trap exit TERM
              while :; do
                kubepki check /nodes/host --format prometheus --output /metrics/kubepki.prom
                sleep 3600 & wait
              done
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL], add: [DAC_OVERRIDE]}
          resources:
            requests: {cpu: 5m, memory: 16Mi}
            limits: {memory: 64Mi}
          volumeMounts:
            - {name: host, mountPath: /nodes/host, readOnly: true}
            - {name: metrics, mountPath: /metrics}
      volumes:
        - {name: host, hostPath: {path: /}}
        - {name: metrics, hostPath: {path: /var/lib/prometheus/node-exporter, type: DirectoryOrCreate}}
