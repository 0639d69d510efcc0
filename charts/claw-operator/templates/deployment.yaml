apiVersion: apps/v1
kind: Deployment
{{ include "claw-operator.metadata" . }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "claw-operator.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "claw-operator.selector" . | nindent 8 }}
    spec:
      serviceAccountName: {{ include "claw-operator.name" . }}
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        {{- /* OpenShift chooses the user, and refuses any other. */}}
        {{- if not (.Capabilities.APIVersions.Has "security.openshift.io/v1") }}
        runAsUser: 65532
        runAsGroup: 65532
        {{- end }}
        seccompProfile: {type: RuntimeDefault}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      containers:
        - name: operator
          image: {{ include "claw-operator.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [claw-operator, run]
          args:
            - --listen=0.0.0.0:8080
            - --lease={{ include "claw-operator.name" . }}
            - --gateway-image={{ include "claw-operator.image" . }}
            {{- with .Values.postgresImage }}
            - --postgres-image={{ . }}
            {{- end }}
            {{- with .Values.natsImage }}
            - --nats-image={{ . }}
            {{- end }}
            {{- with .Values.namespaces }}
            - --namespaces={{ join "," . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 3
            failureThreshold: 6
          resources: {{ toJson .Values.resources }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
