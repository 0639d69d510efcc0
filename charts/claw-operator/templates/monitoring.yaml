apiVersion: v1
kind: Service
{{ include "claw-operator.metadata" . }}
spec:
  selector:
    {{- include "claw-operator.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
{{- if .Values.monitoring.enabled }}
---
apiVersion: v1
kind: ConfigMap
{{ include "claw-operator.monitoring-metadata" . }}
    grafana_dashboard: "1"
data:
  claw-gateway.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- if .Capabilities.APIVersions.Has "monitoring.coreos.com/v1/ServiceMonitor" }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "claw-operator.monitoring-metadata" . }}
spec:
  selector:
    matchLabels:
      {{- include "claw-operator.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
{{- end }}
{{- if .Capabilities.APIVersions.Has "monitoring.coreos.com/v1/PrometheusRule" }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "claw-operator.monitoring-metadata" . }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- end }}
