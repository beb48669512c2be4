{{- if .Values.demo.enabled }}
{{- $key := "demo-key" }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "landsat-bench.metadata" (list . "-s3") | nindent 2 }}
stringData:
  AWS_ACCESS_KEY_ID: {{ $key }}
  AWS_SECRET_ACCESS_KEY: {{ $key }}
{{- range $part, $port := dict "s3" 8333 "archive" 8000 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "landsat-bench.metadata" (list $ (print "-" $part)) | nindent 2 }}
spec:
  selector: {app: {{ $.Values.name }}-{{ $part }}}
  ports: [{port: {{ $port }}}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "landsat-bench.metadata" (list $ (print "-" $part)) | nindent 2 }}
spec:
  selector:
    matchLabels: {app: {{ $.Values.name }}-{{ $part }}}
  template:
    metadata:
      labels: {app: {{ $.Values.name }}-{{ $part }}}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001}
      volumes: [{name: scratch, emptyDir: {}}]
      containers:
        - name: {{ $part }}
          volumeMounts: [{name: scratch, mountPath: /tmp}]
          {{- if eq $part "s3" }}
          image: {{ $.Values.demo.seaweedfsImage }}
          command: [weed, server, -dir=/tmp, -ip=127.0.0.1, -ip.bind=0.0.0.0, -master.telemetry=false, -master.volumeSizeLimitMB=256, -s3]
          envFrom: [{secretRef: {name: {{ $.Values.name }}-s3}}]
          # Ready means that the bucket exists.
          startupProbe:
            exec:
              command: [sh, -c, "printf 's3.bucket.create -name landsat-bench\\n' | weed shell; echo s3.bucket.list | weed shell | grep -q landsat-bench"]
            timeoutSeconds: 20
            failureThreshold: 30
          {{- else }}
          image: {{ include "landsat-bench.image" (list $ "acquire") }}
          imagePullPolicy: {{ $.Values.images.pullPolicy }}
          command: [landsat-bench, demo-archive, /tmp/archive, --serve=0.0.0.0:8000]
          {{- end }}
          readinessProbe:
            tcpSocket: {port: {{ $port }}}
{{- end }}
{{- end }}
