#!/usr/bin/env bash
# Writes ./image.tar, which holds localhost/busybox:1. Left to itself it sleeps, so it also serves as the pause image.
set -euo pipefail
if ldd "$(command -v busybox)" &>/dev/null; then
  echo "busybox must be the static one, from the package busybox-static" >&2
  exit 1
fi
mkdir -p image/root/{bin,etc,tmp}
cd image
chmod 1777 root/tmp
cp "$(command -v busybox)" root/bin/busybox
for applet in $(busybox --list); do [[ $applet == busybox ]] || ln -s busybox "root/bin/$applet"; done
tar -C root -cf layer.tar .
cat >config.json <<END
{"architecture": "$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')", "os": "linux",
 "config": {"Env": ["PATH=/bin"], "Cmd": ["sh", "-c", "trap exit TERM INT; sleep 1000000 & wait"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum <layer.tar | cut -d' ' -f1)"]}}
END
echo '[{"Config": "config.json", "RepoTags": ["localhost/busybox:1"], "Layers": ["layer.tar"]}]' >manifest.json
tar -cf ../image.tar manifest.json config.json layer.tar
