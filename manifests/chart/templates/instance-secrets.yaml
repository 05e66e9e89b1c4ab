{{- range $namespace, $names := .Values.instanceSecrets }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: cloudhold-instance-secrets
  namespace: {{ quote $namespace }}
  labels:
    {{- include "cloudhold.labels" $ | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    {{- with $names }}
    resourceNames: {{ toJson . }}
    {{- end }}
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: cloudhold-instance-secrets
  namespace: {{ quote $namespace }}
  labels:
    {{- include "cloudhold.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: cloudhold-instance-secrets
subjects:
  - kind: ServiceAccount
    name: cloudhold
    namespace: {{ $.Release.Namespace }}
{{- end }}
