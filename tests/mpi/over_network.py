"""Jobs on two machines, which are network namespaces joined by a veth pair. This needs root.

Only `./dev test-network` runs this file. Each namespace lasts as long as one process that waits for
its input to close, so nothing is left behind however the tests end.
"""

import subprocess
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest

DEVICE = "wire"
# Ranks on one machine share memory, and TCP has only the wire.
LAUNCHERS = {
    "openmpi": "mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none"
    " --mca pml ob1 --mca btl self,vader,tcp --mca btl_vader_single_copy_mechanism none"
    " --mca btl_tcp_if_include {device} --mca oob_tcp_if_include {device}"
    " --mca plm_rsh_agent {agent} --host {hosts}",
    "mpich": "mpirun.mpich -genv UCX_TLS self,tcp -genv UCX_NET_DEVICES {device} -iface {device}"
    " -launcher rsh -launcher-exec {agent} -hosts {hosts}",
}


@dataclass(frozen=True)
class Machine:
    address: str
    pid: int

    def enter(self):
        return f"nsenter --target {self.pid} --net --uts --mount"

    def shell(self, script):
        subprocess.run([*self.enter().split(), "sh", "-ec", script], check=True)

    def bytes_received(self):
        counters = Path(f"/proc/{self.pid}/net/dev").read_text()
        return int(counters.partition(f"{DEVICE}:")[2].split()[0])


def boot(stack, number):
    """With a name and a /sys of its own, by which an MPI tells machines apart and finds devices."""
    script = f"hostname machine{number}; mount -t sysfs sysfs /sys; ip link set lo up; echo; read _"
    command = ["unshare", "--net", "--uts", "--mount", "sh", "-ec", script]
    holder = stack.enter_context(
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    )
    assert holder.stdout.readline(), "cannot make a network namespace here"
    return Machine(f"192.0.2.{number}", holder.pid)


@pytest.fixture(scope="module")
def machines():
    with ExitStack() as stack:
        near, far = boot(stack, 1), boot(stack, 2)
        near.shell(f"ip link add {DEVICE} type veth peer name {DEVICE} netns {far.pid}")
        for each in near, far:
            each.shell(f"ip address add {each.address}/24 dev {DEVICE}; ip link set {DEVICE} up")
        for each in near, far:  # The kernel takes a moment to notice the carrier.
            each.shell(f"until grep -q up /sys/class/net/{DEVICE}/operstate; do sleep 0.1; done")
        yield near, far


@pytest.fixture
def across(mpi, machines, tmp_path):
    """Runs a job with half its ranks on each machine. Returns its output, and the fewer of the
    bytes that crossed in each direction."""
    near, far = machines
    agent = tmp_path / "agent"  # It stands in for rsh.
    cases = "".join(f'{m.address}) shift; exec {m.enter()} sh -c "$*";; ' for m in machines)
    agent.write_text(f'#!/bin/sh\ncase "$1" in {cases}esac\nexit 1\n')
    agent.chmod(0o755)

    def run(ranks, program, *arguments):
        hosts = f"{near.address}:{ranks // 2},{far.address}:{ranks // 2}"
        launcher = LAUNCHERS[mpi.name].format(device=DEVICE, agent=agent, hosts=hosts)
        before = [each.bytes_received() for each in machines]
        job = ["-n", ranks, mpi.program(program), *arguments]
        done = mpi.launch([*near.enter().split(), *launcher.split(), *job])
        crossed = [each.bytes_received() - n for each, n in zip(machines, before, strict=True)]
        print(f"\n{mpi.name}, {ranks} ranks of {program}: the machines received {crossed} bytes")
        return done, min(crossed)

    return run


def test_transfers(across):
    done, crossed = across(4, "transfers", "data=2 model=2")
    assert done.returncode == 0, done.stderr
    # Along "data", each of two ranks sends a letter of a million bytes to the other machine.
    assert crossed > 2_000_000


def test_an_error_on_the_other_machine(across):
    done, _ = across(2, "faults", "error_before_a_sum")
    assert done.returncode != 0
    assert "cotan: rank 1: no data for rank 1" in done.stderr


@pytest.mark.parametrize(("ranks", "runs"), [(2, 18), (4, 18), (8, 8)])
def test_every_mode_matches_one_process(across, ranks, runs):
    done, crossed = across(ranks, "matching", "f64")
    assert (done.returncode, len(done.stdout.splitlines())) == (0, runs), done.stderr
    # The models have 30,000 parameters. In three modes or more, half their gradients must cross.
    assert crossed > 3 * 10 * 15_000 * 8
