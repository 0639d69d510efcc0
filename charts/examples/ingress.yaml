# Three pods behind an ingress, on a Postgres and a NATS whose URLs are in the Secret `backing`.
apiVersion: clawgateway.dev/v1alpha1
kind: ClawGateway
metadata: {name: demo}
spec:
  replicas: 3
  database: {urlFrom: {name: backing, key: db}}
  nats: {urlFrom: {name: backing, key: nats}}
  ingress: {host: chat.test}
