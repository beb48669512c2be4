# Rendered from workflows/dag.py by `make workflows`. Do not edit.
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata:
  name: landsat-bench
spec:
  activeDeadlineSeconds: 259200
  entrypoint: benchmark
  parallelism: 40
  serviceAccountName: landsat-bench
  templates:
  - name: prepare
    container:
      image: localhost/landsat-bench-prepare:0.1.0
      workingDir: /tmp
      args:
      - prepare
      - --store={{workflow.parameters.store}}
      - --datasets={{workflow.parameters.datasets}}
      - --backbones={{workflow.parameters.backbones}}
      - --edition={{workflow.parameters.edition}}
      - --as-of={{workflow.parameters.as-of}}
      - --refresh={{workflow.parameters.refresh}}
      - --outputs=outputs
      - --
      - '{{workflow.parameters.config}}'
      command:
      - landsat-bench
      env:
      - name: OMP_NUM_THREADS
        valueFrom:
          resourceFieldRef:
            resource: limits.cpu
      volumeMounts:
      - name: scratch
        mountPath: /tmp
      resources:
        limits:
          cpu: '2'
          memory: 6Gi
        requests:
          cpu: '2'
          memory: 6Gi
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop:
          - ALL
    outputs:
      parameters:
      - name: plan
        valueFrom:
          path: /tmp/outputs/plan
      - name: shards
        valueFrom:
          path: /tmp/outputs/shards
    retryStrategy:
      expression: lastRetry.status == "Error" || lastRetry.exitCode in ["75", "137",
        "143", "-1"]
      limit: 6
      retryPolicy: Always
      backoff:
        cap: 15m
        duration: 30s
        factor: 2
  - name: acquire
    container:
      image: localhost/landsat-bench-acquire:0.1.0
      workingDir: /tmp
      args:
      - acquire
      - '{{inputs.parameters.plan}}'
      - '{{inputs.parameters.index}}'
      command:
      - landsat-bench
      env:
      - name: OMP_NUM_THREADS
        valueFrom:
          resourceFieldRef:
            resource: limits.cpu
      volumeMounts:
      - name: scratch
        mountPath: /tmp
      resources:
        limits:
          cpu: '2'
          memory: 3Gi
        requests:
          cpu: '2'
          memory: 3Gi
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop:
          - ALL
    inputs:
      parameters:
      - name: plan
      - name: index
    retryStrategy:
      expression: lastRetry.status == "Error" || lastRetry.exitCode in ["75", "137",
        "143", "-1"]
      limit: 6
      retryPolicy: Always
      backoff:
        cap: 15m
        duration: 30s
        factor: 2
    synchronization:
      semaphores:
      - configMapKeyRef:
          name: landsat-bench
          key: acquire-pods
  - name: seal
    container:
      image: localhost/landsat-bench-prepare:0.1.0
      workingDir: /tmp
      args:
      - seal
      - '{{inputs.parameters.plan}}'
      - --outputs=outputs
      command:
      - landsat-bench
      env:
      - name: OMP_NUM_THREADS
        valueFrom:
          resourceFieldRef:
            resource: limits.cpu
      volumeMounts:
      - name: scratch
        mountPath: /tmp
      resources:
        limits:
          cpu: '2'
          memory: 4Gi
        requests:
          cpu: '2'
          memory: 4Gi
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop:
          - ALL
    inputs:
      parameters:
      - name: plan
    outputs:
      parameters:
      - name: cpu-jobs
        valueFrom:
          path: /tmp/outputs/cpu-jobs
      - name: gpu-jobs
        valueFrom:
          path: /tmp/outputs/gpu-jobs
    retryStrategy:
      expression: lastRetry.status == "Error" || lastRetry.exitCode in ["75", "137",
        "143", "-1"]
      limit: 6
      retryPolicy: Always
      backoff:
        cap: 15m
        duration: 30s
        factor: 2
  - name: embed-cpu
    container:
      image: '{{workflow.parameters.embed-image}}'
      workingDir: /tmp
      args:
      - embed
      - '{{inputs.parameters.plan}}'
      - '{{inputs.parameters.index}}'
      command:
      - landsat-bench
      env:
      - name: OMP_NUM_THREADS
        valueFrom:
          resourceFieldRef:
            resource: limits.cpu
      volumeMounts:
      - name: scratch
        mountPath: /tmp
      resources:
        limits:
          cpu: '2'
          memory: 3Gi
        requests:
          cpu: '2'
          memory: 3Gi
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop:
          - ALL
    inputs:
      parameters:
      - name: plan
      - name: index
    retryStrategy:
      expression: lastRetry.status == "Error" || lastRetry.exitCode in ["75", "137",
        "143", "-1"]
      limit: 6
      retryPolicy: Always
      backoff:
        cap: 15m
        duration: 30s
        factor: 2
  - name: embed-gpu
    tolerations:
    - effect: NoSchedule
      key: nvidia.com/gpu
      operator: Exists
    container:
      image: '{{workflow.parameters.embed-image}}'
      workingDir: /tmp
      args:
      - embed
      - '{{inputs.parameters.plan}}'
      - '{{inputs.parameters.index}}'
      command:
      - landsat-bench
      env:
      - name: OMP_NUM_THREADS
        valueFrom:
          resourceFieldRef:
            resource: limits.cpu
      - name: LANDSAT_BENCH_NEEDS_GPU
        value: 'true'
      volumeMounts:
      - name: scratch
        mountPath: /tmp
      resources:
        limits:
          cpu: '3'
          memory: 10Gi
          nvidia.com/gpu: '1'
        requests:
          cpu: '3'
          memory: 10Gi
          nvidia.com/gpu: '1'
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop:
          - ALL
    inputs:
      parameters:
      - name: plan
      - name: index
    retryStrategy:
      expression: lastRetry.status == "Error" || lastRetry.exitCode in ["75", "137",
        "143", "-1"]
      limit: 6
      retryPolicy: Always
      backoff:
        cap: 15m
        duration: 30s
        factor: 2
  - name: reduce
    container:
      image: localhost/landsat-bench-reduce:0.1.0
      workingDir: /tmp
      args:
      - reduce
      - '{{inputs.parameters.plan}}'
      - --out=results
      command:
      - landsat-bench
      env:
      - name: OMP_NUM_THREADS
        valueFrom:
          resourceFieldRef:
            resource: limits.cpu
      volumeMounts:
      - name: scratch
        mountPath: /tmp
      resources:
        limits:
          cpu: '3'
          memory: 10Gi
        requests:
          cpu: '3'
          memory: 10Gi
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop:
          - ALL
    inputs:
      parameters:
      - name: plan
    outputs:
      parameters:
      - name: table
        globalName: table
        valueFrom:
          default: No table was written.
          path: /tmp/results/results.md
    retryStrategy:
      expression: lastRetry.status == "Error" || lastRetry.exitCode in ["75", "137",
        "143", "-1"]
      limit: 6
      retryPolicy: Always
      backoff:
        cap: 15m
        duration: 30s
        factor: 2
  - name: benchmark
    failFast: false
    dag:
      failFast: false
      tasks:
      - name: prepare
        template: prepare
      - name: acquire
        depends: prepare.Succeeded
        template: acquire
        withParam: '{{tasks.prepare.outputs.parameters.shards}}'
        arguments:
          parameters:
          - name: plan
            value: '{{tasks.prepare.outputs.parameters.plan}}'
          - name: index
            value: '{{item}}'
      - name: seal
        depends: prepare.Succeeded && (acquire.Succeeded || acquire.Skipped)
        template: seal
        arguments:
          parameters:
          - name: plan
            value: '{{tasks.prepare.outputs.parameters.plan}}'
      - name: embed-cpu
        depends: seal.Succeeded
        template: embed-cpu
        withParam: '{{tasks.seal.outputs.parameters.cpu-jobs}}'
        arguments:
          parameters:
          - name: plan
            value: '{{tasks.prepare.outputs.parameters.plan}}'
          - name: index
            value: '{{item}}'
      - name: embed-gpu
        depends: seal.Succeeded
        template: embed-gpu
        withParam: '{{tasks.seal.outputs.parameters.gpu-jobs}}'
        arguments:
          parameters:
          - name: plan
            value: '{{tasks.prepare.outputs.parameters.plan}}'
          - name: index
            value: '{{item}}'
      - name: reduce
        depends: seal.Succeeded && (embed-cpu.Succeeded || embed-cpu.Skipped || embed-cpu.Failed
          || embed-cpu.Errored) && (embed-gpu.Succeeded || embed-gpu.Skipped || embed-gpu.Failed
          || embed-gpu.Errored)
        template: reduce
        arguments:
          parameters:
          - name: plan
            value: '{{tasks.prepare.outputs.parameters.plan}}'
  volumes:
  - name: scratch
    emptyDir: {}
  arguments:
    parameters:
    - name: store
      description: 'Where everything is kept: s3://, gs:// or az://. May be empty
        if the config names it.'
      value: ''
    - name: config
      description: 'The URI that `landsat-bench stage` printed. Empty: the paper''s
        whole table.'
      value: ''
    - name: datasets
      description: Comma-separated, in place of the config's.
      value: ''
    - name: backbones
      description: Comma-separated, in place of the config's.
      value: ''
    - name: edition
      description: paper or landsat-9, in place of the config's.
      value: ''
    - name: as-of
      description: 'The date that picks the landsat-9 edition. Empty: today.'
      value: ''
    - name: refresh
      description: 'true: first ask the catalogue again about every sample, as `refresh`
        does.'
      value: 'false'
    - name: embed-image
      description: For models that need their own code.
      value: localhost/landsat-bench-embed:0.1.0
  podGC:
    deleteDelayDuration: 10m
    strategy: OnPodSuccess
  securityContext:
    fsGroup: 10001
    runAsGroup: 10001
    runAsNonRoot: true
    runAsUser: 10001
    seccompProfile:
      type: RuntimeDefault
  ttlStrategy:
    secondsAfterCompletion: 1209600
