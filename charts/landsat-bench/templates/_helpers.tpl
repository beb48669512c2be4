{{/* A step's image. Takes the root context and the step's name. */}}
{{- define "landsat-bench.image" -}}
{{- $root := index . 0 -}}
{{ $root.Values.images.registry }}/landsat-bench-{{ index . 1 }}:{{ $root.Values.images.tag | default $root.Chart.AppVersion }}
{{- end }}

{{/* An object's name, namespace and labels. Takes the root context and the end of the name. */}}
{{- define "landsat-bench.metadata" -}}
{{- $root := index . 0 -}}
name: {{ print $root.Values.name (index . 1) | quote }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  app.kubernetes.io/name: landsat-bench
  app.kubernetes.io/instance: {{ $root.Release.Name | quote }}
  app.kubernetes.io/managed-by: {{ $root.Release.Service }}
{{- end }}

{{/* A value as a pod must see it. toString writes 1e+06, and Kubernetes expands $(NAME) and $$. */}}
{{- define "landsat-bench.asTyped" -}}
{{- $text := ternary . (toJson .) (kindIs "string" .) -}}
{{- if regexMatch "[$][($]" $text }}{{ replace "$" "$$" $text }}{{ else }}{{ $text }}{{ end -}}
{{- end }}
