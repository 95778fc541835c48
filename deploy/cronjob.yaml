# Checks the cluster's objects every hour. A job fails if there is an error, and its log has the report.
# Apply rbac.yaml first. Build the image from the Containerfile, and put its name below.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: kubepki
  namespace: kube-system
spec:
  schedule: "17 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      activeDeadlineSeconds: 900
      template:
        spec:
          serviceAccountName: kubepki
          restartPolicy: Never
          containers:
            - name: kubepki
              image: kubepki:0.1.0
              command: [kubepki, check, "k8s://"]
              securityContext:
                runAsNonRoot: true
                runAsUser: 65534
                readOnlyRootFilesystem: true
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
                seccompProfile: {type: RuntimeDefault}
              resources:
                requests: {cpu: 50m, memory: 64Mi}
                limits: {memory: 512Mi}
