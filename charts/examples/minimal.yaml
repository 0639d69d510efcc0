# Two pods, the echo model, and a managed Postgres and NATS.
apiVersion: clawgateway.dev/v1alpha1
kind: ClawGateway
metadata: {name: demo}
spec: {}
