{{- if .Values.createNamespace }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Release.Namespace }}
  labels:
    {{- include "cloudhold.labels" . | nindent 4 }}
    pod-security.kubernetes.io/enforce: {{ .Values.hostNetwork | ternary "privileged" "restricted" }}
{{- end }}
