# What `kubepki check k8s://` needs. Only the first role is bound; bind the others when you need them.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kubepki
  namespace: kube-system
---
# It only reads. It does read every Secret, since Kubernetes cannot grant the certificates without the rest.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubepki-check
rules:
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [pods, services]
    verbs: [list]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [list]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    verbs: [list]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [list]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [list]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gateways]
    verbs: [list]
  - apiGroups: [cert-manager.io]
    resources: [issuers, clusterissuers]
    verbs: [list]
  - nonResourceURLs: [/openid/v1/jwks]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubepki-check
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubepki-check}
subjects:
  - {kind: ServiceAccount, name: kubepki, namespace: kube-system}
---
# For --live and --restart. Port forwarding reaches any port of any pod, so it has a role of its own.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubepki-live
rules:
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
---
# For --apply. Whoever has it can take over the cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubepki-repair
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, update, delete]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [update]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, patch, delete]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [get, patch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    verbs: [get, update]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, update]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [get, update]
