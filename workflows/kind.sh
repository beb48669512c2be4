#!/usr/bin/env bash
# The demo on a kind cluster, from images that `make images` has built. Needs kind, kubectl, helm and argo.
set -euo pipefail
cd "$(dirname "$0")/.."
tag=$1
cluster=landsat-bench
argo_version=v4.0.4

# A config of its own, so that nothing here can reach another cluster.
export KUBECONFIG=$PWD/.tools/kubeconfig
mkdir -p .tools
kind get clusters | grep -qx "$cluster" || kind create cluster --name "$cluster" --wait 5m
kind export kubeconfig --name "$cluster"

kubectl create namespace argo --dry-run=client --output yaml | kubectl apply --filename -
kubectl apply --server-side --namespace argo \
    --filename "https://github.com/argoproj/argo-workflows/releases/download/$argo_version/install.yaml"
kubectl rollout status --namespace argo deployment/workflow-controller --timeout 5m

for step in prepare acquire embed reduce; do
    kind load docker-image --name "$cluster" "localhost/landsat-bench-$step:$tag"
done
helm upgrade --install landsat-bench charts/landsat-bench --values charts/landsat-bench/values-kind.yaml --wait --timeout 10m

workflow=$(argo submit --from workflowtemplate/landsat-bench --output name)
if ! kubectl wait "workflow/$workflow" --for condition=Completed --timeout 30m ||
    [ "$(kubectl get "workflow/$workflow" --output 'jsonpath={.status.phase}')" != Succeeded ]; then
    argo get "$workflow"
    argo logs "$workflow"
    exit 1
fi

table=$(kubectl get "workflow/$workflow" --output 'jsonpath={.status.outputs.parameters[?(@.name=="table")].value}')
echo "$table"
# Each backbone has four scores, and none is marked as failed or as no better than the prior.
for backbone in zonal-stats resnet18-imagenet; do
    grep -Eq "^\| $backbone +(\| [0-9.]+ +){4}\|$" <<<"$table"
done
echo "The table is sound. Remove the cluster with: kind delete cluster --name $cluster"
