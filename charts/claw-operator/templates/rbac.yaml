{{- $name := include "claw-operator.name" . -}}
apiVersion: v1
kind: ServiceAccount
{{ include "claw-operator.metadata" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "claw-operator.metadata" . }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $name }}]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "claw-operator.metadata" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}

{{- /* A Role in each watched namespace, or one ClusterRole. */ -}}
{{- range $namespace := .Values.namespaces | default (list "") }}
{{- $kind := empty $namespace | ternary "ClusterRole" "Role" }}
{{- $metadata := dict "name" (printf "%s:%s" $.Release.Namespace $name) "labels" (include "claw-operator.selector" $ | fromYaml) }}
{{- if $namespace }}{{ $_ := set $metadata "namespace" $namespace }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{ toJson $metadata }}
rules:
  - apiGroups: [clawgateway.dev]
    resources: [clawgateways]
    verbs: [list, watch]
  - apiGroups: [clawgateway.dev]
    resources: [clawgateways/status]
    verbs: [patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch]
  # An annotation makes the kubelet update a pod's files at once.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, patch]
  - apiGroups: [""]
    resources: [persistentvolumeclaims, secrets]
    verbs: [get, list, watch, create, patch]
  {{- range $group, $resources := dict
    "" "services"
    "apps" "deployments, statefulsets"
    "batch" "cronjobs"
    "networking.gke.io" "gcpbackendpolicies"
    "policy" "poddisruptionbudgets"
    "networking.k8s.io" "ingresses, networkpolicies"
    "gateway.networking.k8s.io" "httproutes"
    "monitoring.coreos.com" "servicemonitors" }}
  - apiGroups: [{{ quote $group }}]
    resources: [{{ $resources }}]
    verbs: [get, list, watch, create, patch, delete]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{ toJson $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote $metadata.name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
