#!/usr/bin/env bash
# sessions.sh CORACLE: the agent's sessions, on a cluster that runs real containers and has the image localhost/busybox:1.
set -euo pipefail
export CORACLE_AGENT_ALLOW=write,exec,copy,forward,reveal-secret
coracle=$1

agent() { "$coracle" agent "$@"; }
confirmation() { agent "$@" | grep -o 'confirm p[0-9a-f]* --digest d[0-9a-f]*'; }
# Plans and confirms. The answer, and then the exit status, go to ./answer.
perform() { local status=0; agent $(confirmation "$@") >answer || status=$?; echo "exit $status" >>answer; }
says() { for phrase; do grep -qF -- "$phrase" answer || { echo "no $phrase in $(<answer)" >&2; exit 1; }; done; }
until_it_says() { for _ in {1..300}; do agent "${@:2}" >answer || true; grep -qF "$1" answer && break; sleep 0.2; done; says "$1"; }
plan() { sed -n 's/^plan: //p' answer; }

perform create secret generic db --from-literal note=kept-out-of-sight
perform apply -f - <<'END'
apiVersion: v1
kind: Pod
metadata: {name: subject, labels: {app: subject}}
spec:
  terminationGracePeriodSeconds: 1
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sh, -c, 'echo served >/tmp/index.html; httpd -p 8080 -h /tmp; while sleep 0.2; do echo "tick $note"; done']
    envFrom: [{secretRef: {name: db}}]
    ports: [{name: http, containerPort: 8080}]
END
agent wait pod/subject --for condition=Ready --timeout 2m >answer
agent logs subject -f --until tick --timeout 1m >answer
says 'tick <redacted 17B'

perform exec subject -- sh -c 'echo "out $note"; echo bad >&2; exit 7'
says 'out,out <redacted 17B' err,bad 'exit 7'
echo typed | perform exec -i subject -- sh -c 'cat; echo x >>/tmp/runs'
says typed 'exit 0'
agent $(agent preview "$(plan)" | sed -n 's/^plan:/confirm/p; s/^digest:/--digest/p') >answer
says 'replayed: true' typed
perform exec subject -- wc -l /tmp/runs
says '1 /tmp/runs'
perform exec subject -- yes
says TRANSFER_LIMIT --from 'exit 1'
perform attach subject --duration 3s
says 'session: expired' 'tick <redacted'

perform exec subject --background -- sh -c 'echo begun; sleep 600'
session=$(plan)
until_it_says begun session output "$session"
agent session cancel "$session" >answer
says 'session: cancelled'

words=$(confirmation exec -it subject -- sh -c 'test -t 0 && read line && echo "heard $line"')
agent $words >answer || says LOCAL_TERMINAL_REQUIRED
{ echo hello; sleep 5; } | script -qec "$coracle agent $words" /dev/null >answer
says 'heard hello' 'exitCode: 0'

mkdir -p sent/inner && head -c 3000000 /dev/urandom >sent/inner/data
words=$(confirmation cp sent subject:/tmp/)
echo late >sent/late
agent $words >answer || true
says WORKSPACE_CHANGED
perform cp sent subject:/tmp/
says 'exit 0'
perform cp subject:/tmp/sent fetched
says "$(sha256sum <sent/inner/data | cut -d' ' -f1)"
diff -r sent fetched
perform exec subject -- ln -s /etc/passwd /tmp/sent/link
perform cp subject:/tmp/sent linked
says ARCHIVE_REFUSED 'exit 1'
test ! -e linked

perform expose pod/subject --port 80 --target-port http
perform port-forward service/subject 80
session=$(plan) address=$(grep -o '127.0.0.1:[0-9]*' answer)
for _ in 1 2; do busybox wget -Y off -qO- "http://$address" | grep -qx served; done
agent session cancel "$session" >answer
busybox wget -Y off -qO- "http://$address" 2>/dev/null && exit 1

perform debug subject --image localhost/busybox:1 -c look --target main -- ps
until_it_says httpd logs subject -c look
echo passed
