apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "specinf.labels" . | nindent 4 }}
spec:
  clusterIP: None
  # A pod is not ready while its sidecar restarts, and the ranks must still find each other.
  publishNotReadyAddresses: true
  selector: {{- include "specinf.labels" . | nindent 4 }}
  {{- if .Values.metricsPort }}
  ports:
    - {name: metrics, port: {{ .Values.metricsPort }}}
  {{- end }}
