apiVersion: v2
name: claw-operator
description: Runs replicated Claw Gateways from ClawGateway resources
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.33.0-0"
