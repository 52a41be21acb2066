"""A real Slurm of two nodes on this host, from Debian's packages, on loopback and in one scratch folder."""

import getpass
import os
import re
import shlex
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager

from tests.support.campaign import wait_until

SEARCH_PATH = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
CLIENTS = ("sacct", "sacctmgr", "sbatch", "scancel", "scontrol", "sinfo", "squeue", "srun", "sshare")
NODES = ("node1", "node2")
CONFIG = """\
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={controller_port}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/munge
AuthInfo=socket={folder}/munge.sock
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
ReturnToService=2
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
MinJobAge=3600
GresTypes=npu
NodeName=DEFAULT CPUs=16 RealMemory=64000 Gres=npu:2
NodeName=node1 NodeHostname=localhost NodeAddr=127.0.0.1 Port={node1_port}
NodeName=node2 NodeHostname=localhost NodeAddr=127.0.0.1 Port={node2_port}
PartitionName=main Nodes=node1,node2 LLN=YES Default=YES State=UP
PartitionName=ascend Nodes=node1 State=UP
"""


def program(name):
    path = shutil.which(name, path=SEARCH_PATH)
    assert path, f"{name} is missing: install Debian's munge, slurmctld, slurmd and slurm-client"
    return path


class Slurm:
    def __init__(self, folder, ports):
        self.bin = folder / "bin"
        self.ports = ports

    def ask(self, client, *arguments):
        return subprocess.run([self.bin / client, *arguments], capture_output=True, text=True).stdout

    def jobs(self):
        """Every submission so far, as scontrol's fields."""
        lines = self.ask("scontrol", "--oneliner", "show", "job").splitlines()
        return [dict(re.findall(r"(\S+?)=(\S*)", line)) for line in lines if line.startswith("JobId")]


@contextmanager
def two_node_slurm(folder):
    with ExitStack() as stack:
        free = {name: stack.enter_context(socket.create_server(("127.0.0.1", 0))) for name in ("controller", *NODES)}
        ports = {f"{name}_port": server.getsockname()[1] for name, server in free.items()}
    config = folder / "slurm.conf"
    config.write_text(CONFIG.format(folder=folder, user=getpass.getuser(), **ports))
    (folder / "gres.conf").write_text("Name=npu Count=2 Flags=CountOnly\n")
    slurm = Slurm(folder, set(ports.values()))
    # The executor drops SLURM_CONF from its environment. Wrappers put it back, so /etc/slurm is never touched.
    slurm.bin.mkdir()
    for client in CLIENTS:
        (slurm.bin / client).write_text(
            f'#!/bin/sh\nSLURM_CONF={shlex.quote(str(config))} exec {program(client)} "$@"\n'
        )
        (slurm.bin / client).chmod(0o755)

    with ExitStack() as stack:

        def start(name, *arguments):
            log = stack.enter_context((folder / f"{name}.log").open("a"))
            env = os.environ | {"SLURM_CONF": str(config)}
            daemon = subprocess.Popen([program(name), *arguments], env=env, cwd=folder, stdout=log, stderr=log)
            stack.callback(daemon.wait)
            stack.callback(daemon.terminate)

        subprocess.run([program("mungekey"), "--create", f"--keyfile={folder}/key"], check=True)
        files = {"key-file": "key", "socket": "munge.sock", "pid-file": "munge.pid", "seed-file": "seed"}
        start("munged", "--foreground", "--force", *(f"--{flag}={folder / name}" for flag, name in files.items()))
        wait_until((folder / "munge.sock").exists, seconds=30)
        start("slurmctld", "-D")
        for node in NODES:
            start("slurmd", "-D", "-N", node)
        wait_until(lambda: slurm.ask("sinfo", "--noheader", "--format=%T %D").split() == ["idle", "2"], seconds=60)
        stack.callback(slurm.ask, "scancel", f"--user={getpass.getuser()}")
        yield slurm
