#!/usr/bin/env bash
# sessions.sh BINARY FOLDER SESSION: runs a cluster under callgrind, which writes FOLDER/SESSION.
set -euo pipefail
binary=$1 folder=$2 session=$3
export KUBECONFIG=$folder/$session.kubeconfig KUBECACHEDIR=$folder/cache

# A client that is not Go's: OpenSSL, HTTP/1.1 and a static token.
api() {
  curl --silent --insecure --noproxy '*' --http1.1 --oauth2-bearer token --header 'Content-Type: application/json' \
    "$(kubectl config view --output 'jsonpath={..server}')$1" "${@:2}"
}

idle() {
  kubectl get --raw /readyz
  api /api/v1/namespaces/default/serviceaccounts/default
  # Long enough for nodes to renew their leases.
  sleep 12
}

work() {
  kubectl create namespace shop
  kubectl config set-context --current --namespace shop
  kubectl create -f xtask/src/order/objects.yaml
  kubectl apply --server-side -f examples/web.yaml
  kubectl rollout status deployment/web
  kubectl get pods --watch --field-selector spec.nodeName!= --request-timeout 10s || true &
  kubectl scale deployment/web --replicas 200
  kubectl rollout status deployment/web
  kubectl apply --server-side --force-conflicts -f examples/web.yaml
  kubectl set image deployment/web web=nginx
  kubectl rollout status deployment/web
  local thing='{"apiVersion": "example.com/v1", "kind": "Thing", "metadata": {"name": "a"}, "spec": {"size": 1}}'
  api /apis/example.com/v1/namespaces/shop/things --data "$thing"
  api /apis/example.com/v1/namespaces/shop/things --data "$thing"
  api /api/v1/namespaces/shop/pods
  api '/api/v1/namespaces/shop/pods?watch=true&timeoutSeconds=1'
  api /openapi/v3
  kubectl get all,things,nodes --output json
  kubectl describe pods
  kubectl delete namespace shop
}

echo token,admin,1,system:masters >"$folder/tokens.csv"
valgrind --quiet --tool=callgrind --demangle=no --compress-strings=no --callgrind-out-file="$folder/$session" \
  "$binary" up --listen 127.0.0.1:0 --data-dir "$folder/$session.data" --kubeconfig "$KUBECONFIG" \
  --token-auth-file "$folder/tokens.csv" --node-monitor-grace-period 5m >/dev/null &
cluster=$!
trap 'kill $cluster; wait' EXIT
until [[ -e $KUBECONFIG ]]; do kill -0 $cluster; sleep 1; done
"$session" >/dev/null
