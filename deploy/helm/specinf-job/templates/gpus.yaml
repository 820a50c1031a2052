{{- if eq .Values.gpus.access "dra" }}
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "specinf.labels" . | nindent 4 }}
spec:
  spec:
    devices:
      requests:
        - name: gpus
          exactly:
            deviceClassName: {{ .Values.gpus.deviceClass | quote }}
            allocationMode: ExactCount
            count: {{ .Values.gpus.perNode }}
{{- end }}
