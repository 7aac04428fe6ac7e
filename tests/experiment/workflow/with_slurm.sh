#!/usr/bin/env bash
# with_slurm.sh FOLDER COMMAND...: runs the command beside a one-node SLURM, whose files go to FOLDER. Needs root.
# The daemons have their own network, mounts and processes, so they reach nothing and end with the command.
set -euo pipefail
if [ "${1-}" != --inside ]; then
    exec unshare --net --mount --pid --fork --kill-child --mount-proc bash "$0" --inside "$@"
fi
state=$2
shift 2

ip link set lo up
ip address add 127.0.0.2/8 dev lo # getaddrinfo wants a second address.
# Job steps lose SLURM_CONF, so the config must be in the usual place.
unset SLURM_CONF
mount -t tmpfs tmpfs /etc/slurm
mount -t tmpfs -o mode=755 tmpfs /run
mkdir -p "$state" /run/munge /run/slurm/{node,controller}

node=$(hostname -s)
echo CgroupPlugin=cgroup/v1 >/etc/slurm/cgroup.conf
cat >/etc/slurm/slurm.conf <<CONF
ClusterName=test
SlurmctldHost=$node(127.0.0.1)
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser=root
StateSaveLocation=/run/slurm/controller
SlurmdSpoolDir=/run/slurm/node
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
MinJobAge=43200
NodeName=$node NodeAddr=127.0.0.1 CPUs=2 RealMemory=32000
PartitionName=all Nodes=ALL Default=YES State=UP
CONF

(umask 077 && head -c 128 /dev/urandom >/run/munge/key)
munged --foreground --force --key-file /run/munge/key --seed-file /run/munge/seed &>"$state/munged.log" &
for _ in $(seq 100); do munge -n &>/dev/null && break || sleep 0.1; done
slurmctld -D &>"$state/slurmctld.log" &
slurmd -D &>"$state/slurmd.log" &
for _ in $(seq 100); do [ "$(sinfo -h -o %t 2>/dev/null)" = idle ] && break || sleep 0.2; done
[ "$(sinfo -h -o %t)" = idle ] || { tail "$state"/*.log; exit 1; }

status=0
"$@" || status=$?
scontrol --oneliner show jobs >"$state/jobs.txt"
exit $status
