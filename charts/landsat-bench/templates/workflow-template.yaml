{{- /* The DAG is read as data, so Helm never evaluates Argo's own expressions. */}}
{{- $workflow := .Files.Get "files/workflow-template.yaml" | fromYaml }}
{{- $spec := $workflow.spec }}
{{- $_ := set $workflow "metadata" (include "landsat-bench.metadata" (list . "") | fromYaml) }}
{{- $_ = set $spec "serviceAccountName" .Values.name }}
{{- $_ = set $spec "parallelism" .Values.parallelism }}
{{- $_ = set $spec "activeDeadlineSeconds" (mul .Values.deadlineHours 3600) }}
{{- with .Values.podLabels }}{{ $_ = set $spec "podMetadata" (dict "labels" .) }}{{ end }}
{{- with .Values.nodeSelector }}{{ $_ = set $spec "nodeSelector" . }}{{ end }}
{{- with .Values.tolerations }}{{ $_ = set $spec "tolerations" . }}{{ end }}
{{- range .Values.images.pullSecrets }}
  {{- $_ = set $spec "imagePullSecrets" (append ($spec.imagePullSecrets | default list) (dict "name" .)) }}
{{- end }}

{{- $defaults := pick .Values "store" "config" "datasets" "backbones" }}
{{- $_ = set $defaults "embed-image" (.Values.images.embed | default (include "landsat-bench.image" (list . "embed"))) }}
{{- range $spec.arguments.parameters }}
  {{- if hasKey $defaults .name }}{{ $_ = set . "value" (include "landsat-bench.asTyped" (get $defaults .name)) }}{{ end }}
{{- end }}

{{- range $template := $spec.templates }}
  {{- with $container := $template.container }}
    {{- with regexFind "^localhost/landsat-bench-[a-z]+" $container.image }}
      {{- $_ = set $container "image" (include "landsat-bench.image" (list $ (trimPrefix "localhost/landsat-bench-" .))) }}
    {{- end }}
    {{- $_ = set $container "imagePullPolicy" $.Values.images.pullPolicy }}
    {{- $env := list }}
    {{- range $container.env }}
      {{- $isForGpu := eq .name "LANDSAT_BENCH_NEEDS_GPU" }}
      {{- if and (not (hasKey $.Values.env .name)) (or $.Values.gpu.enabled (not $isForGpu)) }}
        {{- $env = append $env . }}
      {{- end }}
    {{- end }}
    {{- range $name, $value := $.Values.env }}
      {{- $env = append $env (dict "name" $name "value" (include "landsat-bench.asTyped" $value)) }}
    {{- end }}
    {{- $_ = set $container "env" $env }}
    {{- with $.Values.existingSecret }}
      {{- $_ = set $container "envFrom" (list (dict "secretRef" (dict "name" .))) }}
    {{- end }}
    {{- with get $.Values.resources $template.name }}
      {{- $_ = mergeOverwrite $container.resources (deepCopy .) }}
    {{- end }}
    {{- with $template.synchronization }}
      {{- $_ = set (first .semaphores).configMapKeyRef "name" $.Values.name }}
    {{- end }}
    {{- if and (eq $template.name "embed-gpu") $.Values.gpu.enabled }}
      {{- $_ = set $template "tolerations" (concat $template.tolerations $.Values.tolerations $.Values.gpu.tolerations) }}
      {{- /* A template's selector replaces the workflow's. */}}
      {{- with $.Values.gpu.nodeSelector }}{{ $_ = set $template "nodeSelector" (merge (dict) . $.Values.nodeSelector) }}{{ end }}
    {{- else }}
      {{- $_ = unset $template "tolerations" }}
      {{- range $container.resources }}{{ $_ = unset . "nvidia.com/gpu" }}{{ end }}
    {{- end }}
  {{- end }}
{{- end }}
{{ toYaml $workflow }}
