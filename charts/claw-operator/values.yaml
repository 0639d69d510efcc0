# One image holds the operator and the gateway. Gateways that name no image run this one.
image:
  # CRI-O refuses a name without a registry. This is the full name of what `docker build -t claw-gateway` makes.
  repository: docker.io/library/claw-gateway
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent

# Secrets for pulling the operator's image, such as [{name: registry}]. Gateways name their own.
imagePullSecrets: []

# The images of a managed Postgres and NATS. Set them to use a mirror of the official ones.
postgresImage: ""
natsImage: ""

# The namespaces to watch, with a Role in each. Empty: all of them, with a ClusterRole.
namespaces: []

# One pod leads, and the others stand by.
replicas: 1

crd:
  # Turn this off in all releases but one, or if the definition is applied from crds/.
  install: true

monitoring:
  # A ConfigMap with the Grafana dashboard and, if the cluster has the Prometheus Operator's
  # definitions, the alert rules and a ServiceMonitor for the operator.
  enabled: true
  # Labels for those objects, by which Prometheus selects them.
  labels: {}

resources:
  requests: {cpu: 100m, memory: 64Mi}
nodeSelector: {}
tolerations: []
affinity: {}
