apiVersion: v2
name: specinf-job
description: An indexed training Job whose bubbles are filled by an inference sidecar
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.29.0-0"
