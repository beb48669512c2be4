apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "landsat-bench.metadata" (list . "") | nindent 2 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
---
# All that Argo's executor needs. The steps themselves never call Kubernetes.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "landsat-bench.metadata" (list . "") | nindent 2 }}
rules:
  - apiGroups: [argoproj.io]
    resources: [workflowtaskresults]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "landsat-bench.metadata" (list . "") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .Values.name | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ .Values.name | quote }}, namespace: {{ .Release.Namespace | quote }}}
