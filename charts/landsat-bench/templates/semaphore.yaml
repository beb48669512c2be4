apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "landsat-bench.metadata" (list . "") | nindent 2 }}
data:
  acquire-pods: {{ .Values.acquirePods | quote }}
