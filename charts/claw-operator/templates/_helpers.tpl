{{- define "claw-operator.name" -}}
{{- if contains .Chart.Name .Release.Name -}}
{{ .Release.Name }}
{{- else -}}
{{ printf "%s-%s" .Release.Name .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end -}}
{{- end -}}

{{- define "claw-operator.image" -}}
{{- /* A number in a values file arrives as a float, which would print as 2.0261225e+07. */ -}}
{{- $tag := kindIs "float64" .Values.image.tag | ternary (int64 .Values.image.tag) .Values.image.tag | toString -}}
{{ .Values.image.repository }}:{{ $tag | default .Chart.AppVersion }}
{{- end -}}

{{- define "claw-operator.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- /* The name, namespace and labels of most objects. More labels may follow it. */ -}}
{{- define "claw-operator.metadata" -}}
metadata:
  name: {{ include "claw-operator.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "claw-operator.selector" . | nindent 4 }}
    app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end -}}

{{- define "claw-operator.monitoring-metadata" -}}
{{ include "claw-operator.metadata" . }}
    {{- with .Values.monitoring.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end -}}
