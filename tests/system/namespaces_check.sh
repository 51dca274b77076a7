#!/usr/bin/env bash
# Usage: tests/system/namespaces_check.sh BUILD_FOLDER
#
# Trains across two network namespaces, as two hosts with a cable between them, and then pulls the cable. It
# needs root.
set -euo pipefail
# shellcheck source=tests/system/workshop.sh
source "$(dirname "$0")/workshop.sh"
install_packages iproute2 jq procps

name=dew$$
clean_up() { for host in 1 2; do ip netns delete "$name-$host" || true; done; }
ip netns add "$name-1" && ip netns add "$name-2"
ip link add cable netns "$name-1" type veth peer name cable netns "$name-2"
for host in 1 2; do
  ip -n "$name-$host" address add "10.77.0.$host/24" dev cable
  ip -n "$name-$host" link set cable up
  ip -n "$name-$host" link set lo up
done
# Stands for ssh.
cat >remote <<SCRIPT
#!/bin/sh
shift
exec ip netns exec $name-2 unshare --uts sh -c "hostname second; \$*"
SCRIPT
chmod +x remote
across() {
  ip netns exec "$name-1" mpirun --host 10.77.0.1,10.77.0.2 --bind-to none -x PATH --mca plm_rsh_agent "$work/remote" \
    --mca btl tcp,self --mca btl_tcp_if_include cable --mca oob_tcp_if_include cable "$@"
}

make_dataset
train=(dew-train tiny --data data --set train.steps=60 --threads 1 --quiet)
across "${train[@]}" -o across
mpirun -n 2 "${train[@]}" -o together
[[ $(jq .hardware.hosts across/experiment.json) == 2 ]] || fail "the ranks were not on two hosts"
dew-ckpt diff across together
say "$(ip netns exec "$name-1" cat /sys/class/net/cable/statistics/tx_bytes) bytes crossed, and the bits are one host's"
across "${train[@]}" --set mesh.fsdp=2 -o sharded-across
mpirun -n 2 "${train[@]}" --set mesh.fsdp=2 -o sharded-together
dew-ckpt diff sharded-across sharded-together
say "So are those of a sharded run"

across "${train[@]}" --set mesh.fsdp=2 -o cut --set train.steps=1e6 --set checkpoint.every=10 --rank-timeout 5s 2>said &
job=$!
wait_until 60 compgen -G 'cut/checkpoints/step-*' >/dev/null
ip -n "$name-2" link set cable down
pulled=$SECONDS
no_rank_is_left() { ! ps -o comm= -p "$({ ip netns pids "$name-1" && ip netns pids "$name-2"; } | paste -sd,)" | grep -q dew-train; }
wait_until 60 no_rank_is_left
say "Every rank had ended $((SECONDS - pulled)) s after the cable was pulled"
# mpirun itself waits for its daemon on the other host, for as long as TCP tries.
ip -n "$name-2" link set cable up
wait "$job" && fail "the job did not fail"
grep 'rank 1 (second) did not answer' said || fail "no rank was named: $(cat said)"
dew-ckpt verify cut
