#!/usr/bin/env bash
# Usage: tests/system/slurm_check.sh BUILD_FOLDER
#
# Starts a Slurm of one node on loopback, and runs the example jobs under it. It needs root, and takes minutes,
# since a job's time limit is at least one.
set -euo pipefail
# shellcheck source=tests/system/workshop.sh
source "$(dirname "$0")/workshop.sh"
install_packages jq munge slurm-wlm

daemons=()
clean_up() {
  scancel --user root || true
  ((${#daemons[@]} == 0)) || kill "${daemons[@]}"
  wait
}
chmod 755 . && mkdir state spool
(umask 077 && head -c 128 /dev/urandom >munge.key)
munged --foreground --force --socket munge.socket --key-file munge.key --pid-file munge.pid --seed-file munge.seed \
  2>munge.log &
daemons+=($!)
export SLURM_CONF=$work/slurm.conf
cat >slurm.conf <<CONF
ClusterName=check
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmctldPort=16817
SlurmdPort=16818
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
AuthInfo=socket=$work/munge.socket,cred_expire=5
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=2,batch_sched_delay=0
NodeName=node NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 CPUs=2
PartitionName=all Nodes=node Default=YES
CONF
wait_until 10 test -S munge.socket
slurmctld -D 2>slurmctld.log &
daemons+=($!)
slurmd -D -N node 2>slurmd.log &
daemons+=($!)
is_ready() { [[ $(sinfo -h -o %t 2>/dev/null) == idle ]]; }
is_drained() { [[ -z $(squeue -h) ]]; }
wait_until 60 is_ready

examples=$root/scripts/examples
make_dataset
say "A job array prepares the data"
"$examples/prepare.sh" 3 merged book.txt -t tok.json --context 32 >/dev/null
wait_until 120 is_drained
diff -r data merged

say "An array sweep"
sbatch --quiet --array 0-5 "$examples/sweep.sbatch" sweep --data data --set train.steps=10
wait_until 120 is_drained
[[ $(dew-ckpt compare runs/* --json | jq -r .status | grep -c finished) == 6 ]] || fail "not every trial finished"

say "Two ranks that requeue themselves"
train=(tiny --data data --set "train.steps=${DEW_STEPS:-2500}" --set model.dropout=0.1 --threads 1)
sbatch --quiet --ntasks 2 --time 1 --signal USR1@55 --output run.out "$examples/requeue.sbatch" "${train[@]}" -o run
wait_until 900 is_drained
grep -E '^(stopped|resuming|wrote)' run.out || fail "the job said: $(cat run.out)"
(($(jq '.resumes | length' run/experiment.json) > 0)) || fail "the job was never requeued; raise DEW_STEPS"
srun --mpi=pmix --ntasks 2 dew-train "${train[@]}" -o whole --quiet
dew-ckpt diff run whole
say "The requeued run has the bits of an undisturbed one"
