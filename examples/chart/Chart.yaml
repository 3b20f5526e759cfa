apiVersion: v2
name: greeter
description: A web server that shows a greeting.
version: 1.0.0
kubeVersion: ">=1.34.0"
