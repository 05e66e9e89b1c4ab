{{- define "cloudhold.labels" -}}
app.kubernetes.io/name: cloudhold
{{- end }}

{{- define "cloudhold.selector" -}}
app.kubernetes.io/name: cloudhold
app.kubernetes.io/component: guard
{{- end }}

{{- define "cloudhold.clusterMetadata" -}}
name: cloudhold
labels:
  {{- include "cloudhold.labels" . | nindent 2 }}
{{- end }}

{{- define "cloudhold.metadata" -}}
{{ include "cloudhold.clusterMetadata" . }}
namespace: {{ .Release.Namespace }}
{{- end }}

{{/* What the guard's pods and the uninstall job's have in common. */}}
{{- define "cloudhold.pod" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.nodeSelector }}
nodeSelector:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.tolerations }}
tolerations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "cloudhold.container" -}}
name: cloudhold
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toString) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
resources:
  {{- toYaml .Values.resources | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end }}
