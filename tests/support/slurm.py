"""A real Slurm cluster on this machine's loopback. Each GPU node has a fake driver of its own."""

import contextlib
import getpass
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from support import fake_driver, real

# name: (gres, features, driver, compute capability, GPU name)
NODES = {
    "c1": (None, "", None, None, None),
    "c2": (None, "", None, None, None),
    "v1": ("gpu:v100:1", "", "535.183.01", "7.0", "Tesla V100"),
    "h1": ("gpu:h100:1", "", "580.65.06", "9.0", "NVIDIA H100"),
    "b1": ("gpu:1", "b300,ib", "580.65.06", "10.3", "NVIDIA B300"),
    "e1": ("gpu:1", "", None, None, None),
}
PARTITIONS = {"cpu": "c1", "cpu2": "c2", "v100": "v1", "h100": "h1"}
# It notes each job that is taken, and leaves the site's rule to a file that a test can change.
JOB_SUBMIT = """
function slurm_job_submit(job, partitions, uid)
    local refusal = loadfile("FOLDER/rule.lua")(job)
    if refusal then slurm.log_user(refusal); return slurm.ERROR end
    local log = io.open("FOLDER/submitted", "a")
    log:write(string.format("%s %s %s\\n", job.name or "-", job.partition or "-", job.account or "-"))
    log:close()
    return slurm.SUCCESS
end
function slurm_job_modify(job, record, partitions, uid) return slurm.SUCCESS end
"""


def wait_for(condition, what, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)


def free_ports(count):
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


class Cluster:
    def __init__(self, folder):
        self.folder, self.daemons = folder, {}
        self.conf = folder / "slurm.conf"
        self.env = {"PATH": "/usr/bin:/bin", "SLURM_CONF": str(self.conf)}

    def __call__(self, *command, check=True):
        return subprocess.run(command, env=self.env, cwd="/", capture_output=True, text=True, check=check).stdout

    def queue(self):
        return self("squeue", "--noheader", "--all", "--format=%j").split()

    def submitted(self, purpose=""):
        """The partition and account of each of cudafix's jobs since `forget_jobs`."""
        rows = (line.split() for line in (self.folder / "submitted").read_text().splitlines())
        return sorted(tuple(row[1:]) for row in rows if row[0].startswith(f"cudafix-{purpose}"))

    def forget_jobs(self):
        (self.folder / "submitted").write_text("")

    @contextlib.contextmanager
    def rule(self, lua):
        """A submit rule of the site's. The code has `job`, and refuses it by returning the site's words."""
        (self.folder / "rule.lua").write_text(f"local job = ...\n{lua}")
        try:
            yield
        finally:
            (self.folder / "rule.lua").write_text("")

    @contextlib.contextmanager
    def partition(self, name, nodes, *more):
        self("scontrol", "create", f"PartitionName={name}", f"Nodes={nodes}", *more)
        try:
            yield
        finally:
            self.settle()
            self("scontrol", "delete", f"PartitionName={name}")

    @contextlib.contextmanager
    def full(self, partition):
        job = self("sbatch", "--parsable", "-p", partition, "--exclusive", "-o", os.devnull, "--wrap=sleep 600").strip()
        try:
            wait_for(lambda: self("squeue", "-h", "-j", job, "-o", "%T").strip() == "RUNNING", "the blocking job")
            yield
        finally:
            self("scancel", job)

    @contextlib.contextmanager
    def controller_stopped(self):
        self._stop("slurmctld")
        try:
            yield
        finally:
            self._start("slurmctld", "slurmctld", "-D")
            self._wait_until_idle()

    def settle(self):
        """A job that has ended stays in the queue for a moment, as completing."""
        wait_for(lambda: not self.queue(), "an empty queue")

    def start(self, driver_library):
        folder = self.folder
        # NoInAddrAny binds to the address of the host name.
        assert socket.gethostbyname(socket.gethostname()).startswith("127."), "the host name must resolve to loopback"
        self._configure(driver_library)
        (folder / "key").write_bytes(os.urandom(128))
        (folder / "key").chmod(0o600)
        files = [f"--{flag}={folder}/{name}" for flag, name in (("key-file", "key"), ("socket", "socket"))]
        self._start("munged", "munged", "-Ff", *files, f"--pid-file={folder}/munged.pid", f"--seed-file={folder}/seed")
        wait_for((folder / "socket").exists, "munged")
        self._start("slurmctld", "slurmctld", "-Dc")
        for node in NODES:
            self._start(node, "slurmd", "-DN", node)
        self._wait_until_idle()

    def stop(self):
        if "slurmctld" in self.daemons:
            self("scancel", f"--user={os.getuid()}", check=False)
            with contextlib.suppress(AssertionError, subprocess.CalledProcessError):
                self.settle()
        for name in reversed(list(self.daemons)):
            self._stop(name)

    def _wait_until_idle(self):
        wait_for(lambda: set(self("sinfo", "-h", "-o", "%t", check=False).split()) == {"idle"}, "idle nodes")

    def _start(self, name, program, *arguments):
        path = shutil.which(program, path="/usr/sbin") or real.program(program)
        with open(self.folder / "log", "ab") as log:
            self.daemons[name] = subprocess.Popen([path, *arguments], env=self.env, cwd=self.folder, stderr=log)

    def _stop(self, name):
        daemon = self.daemons.pop(name)
        daemon.terminate()
        try:
            daemon.wait(20)
        except subprocess.TimeoutExpired:
            daemon.kill()
            daemon.wait()

    def _configure(self, driver_library):
        folder, (controller, asleep, *ports) = self.folder, free_ports(2 + len(NODES))
        (folder / "state").mkdir()
        drivers = f"{folder}/driver-$SLURMD_NODENAME"
        real.write_program(
            folder / "prolog",
            f'[ -d {drivers} ] && echo "export LD_LIBRARY_PATH={drivers}${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"; :',
        )
        (folder / "job_submit.lua").write_text(JOB_SUBMIT.replace("FOLDER", str(folder)))
        (folder / "rule.lua").touch()
        real.write_program(folder / "resume", f"touch {folder}/woken")
        lines = [
            "ClusterName=test",
            "SlurmctldHost=localhost(127.0.0.1)",
            f"SlurmctldPort={controller}",
            f"SlurmUser={getpass.getuser()}",
            f"SlurmdUser={getpass.getuser()}",
            "CommunicationParameters=NoInAddrAny,NoCtldInAddrAny",
            f"AuthInfo=socket={folder}/socket",
            f"StateSaveLocation={folder}/state",
            f"SlurmdSpoolDir={folder}/spool-%n",
            f"SlurmctldPidFile={folder}/slurmctld.pid",
            f"SlurmdPidFile={folder}/%n.pid",
            f"TaskProlog={folder}/prolog",
            "ProctrackType=proctrack/linuxproc",
            "SelectType=select/cons_tres",
            "SlurmdParameters=config_overrides",
            "MailProg=/bin/true",
            "MpiDefault=none",
            "GresTypes=gpu",
            "JobSubmitPlugins=lua",
            "SchedulerParameters=batch_sched_delay=0,sched_interval=1",
            # z1 is powered down, and never boots.
            f"ResumeProgram={folder}/resume",
            "SuspendProgram=/bin/true",
            "SuspendTime=86400",
            "PrivateData=cloud",
            f"NodeName=z1 NodeHostname=localhost NodeAddr=127.0.0.1 Port={asleep} Gres=gpu:a100:1 State=CLOUD",
        ]
        devices = []
        for port, (node, (gres, features, driver, capability, gpu)) in zip(ports, NODES.items(), strict=True):
            extras = f" Gres={gres}" * bool(gres) + f" Features={features}" * bool(features)
            lines.append(f"NodeName={node} NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=2 Port={port}{extras}")
            if gres:
                typed = f" Type={gres.split(':')[1]}" * (gres.count(":") == 2)
                devices.append(f"NodeName={node} Name=gpu{typed} File=/dev/null")
            if driver:
                gpus = [fake_driver.gpu(capability, gpu)]
                fake_driver.install(driver_library, folder / f"driver-{node}", driver, gpus)
        lines += (f"PartitionName={name} Nodes={nodes} MaxTime=30" for name, nodes in PARTITIONS.items())
        self.conf.write_text("\n".join(lines) + "\n")
        (folder / "gres.conf").write_text("\n".join(devices) + "\n")


def batch(user, partition, *lines, flags=()):
    """Run these lines as a job under sh, and return what it printed."""
    job, log = user.folder / "job.sh", user.folder / "job.log"
    job.write_text("\n".join(["#!/bin/sh", "set -e", *lines, ""]))
    done = user.execute("sbatch", "--wait", "-p", partition, "-o", log, *flags, job, status=None)
    assert done.returncode == 0, done.stderr + log.read_text()
    return log.read_text()


def with_cpu_runtime(user):
    """The same user, whose builds of the N-body check compute on the CPU. That proves the flow, never a GPU."""
    runtime = user.folder / "cpu_runtime.o"
    subprocess.run(["gcc", "-O1", "-fPIC", "-c", Path(__file__).with_name("cpu_runtime.c"), "-o", runtime], check=True)
    return user.with_env(NVCC_APPEND_FLAGS=f"--cudart=none -Xlinker {runtime}")


@contextlib.contextmanager
def running(driver_library):
    # Not under pytest's folder: a socket's path must be short, and munged wants one that all can enter.
    with tempfile.TemporaryDirectory(prefix="cudafix-slurm-") as folder:
        os.chmod(folder, 0o755)
        cluster = Cluster(Path(folder))
        try:
            cluster.start(driver_library)
            yield cluster
        finally:
            cluster.stop()
