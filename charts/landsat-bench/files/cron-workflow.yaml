# Rendered from workflows/dag.py by `make workflows`. Do not edit.
apiVersion: argoproj.io/v1alpha1
kind: CronWorkflow
metadata:
  name: landsat-bench-monthly
spec:
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 604800
  suspend: true
  timezone: UTC
  schedules:
  - 0 3 17 * *
  workflowSpec:
    activeDeadlineSeconds: 259200
    arguments:
      parameters:
      - name: edition
        value: landsat-9
      - name: as-of
        value: '{{workflow.scheduledTime}}'
    workflowTemplateRef:
      name: landsat-bench
