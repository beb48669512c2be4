{{- $cron := .Files.Get "files/cron-workflow.yaml" | fromYaml }}
{{- $_ := set $cron "metadata" (include "landsat-bench.metadata" (list . "-monthly") | fromYaml) }}
{{- $_ = set $cron.spec.workflowSpec.workflowTemplateRef "name" .Values.name }}
{{- $_ = set $cron.spec "suspend" (or .Values.monthly.suspend (empty .Values.store)) }}
{{- $_ = set $cron.spec.workflowSpec "activeDeadlineSeconds" (mul .Values.deadlineHours 3600) }}
{{- with .Values.monthly.schedule }}{{ $_ = set $cron.spec "schedules" (list .) }}{{ end }}
{{ toYaml $cron }}
