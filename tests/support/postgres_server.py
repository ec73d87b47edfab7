"""A PostgreSQL and a PgBouncer of a test's own, which ask for a password and may be stopped or frozen."""

import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

PASSWORD = "hunter2swordfish"
_USER = "postgres" if os.name == "posix" and os.geteuid() == 0 else None


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _url(port, database="postgres"):
    return f"postgresql://app:{PASSWORD}@127.0.0.1:{port}/{database}"


class Server:
    def __init__(self, programs, home):
        self._programs, self._home, self._frozen = programs, home, []
        (home / "password").write_text(PASSWORD)
        if _USER:
            shutil.chown(home, _USER)
        self.port = _free_port()
        self.url = _url(self.port)
        self._run("initdb", "-U", "app", "-A", "scram-sha-256", "--pwfile", "password", "--no-sync")

    def _run(self, program, *args):
        command = [self._programs / program, "-D", "data", *args]
        subprocess.run(command, cwd=self._home, user=_USER, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        self._run("pg_ctl", "-w", "-l", "log", "-o", f"-p {self.port} -h 127.0.0.1 -k '' -F", "start")

    def stop(self):
        self._run("pg_ctl", "-w", "-m", "immediate", "stop")

    def freeze(self):
        """Pause the server and each of its sessions. The kernel still accepts connections and data for them."""
        parent = int((self._home / "data/postmaster.pid").read_text().split()[0])
        os.kill(parent, signal.SIGSTOP)
        self._frozen = [parent]
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with suppress(OSError):
                if int(stat.read_text().rpartition(")")[2].split()[1]) == parent:
                    self._frozen.append(int(stat.parent.name))
                    os.kill(self._frozen[-1], signal.SIGSTOP)

    def thaw(self):
        while self._frozen:
            with suppress(ProcessLookupError):
                os.kill(self._frozen.pop(), signal.SIGCONT)

    @contextmanager
    def pooled(self, program, database):
        """The URL of a PgBouncer in transaction mode, which takes turns with two sessions on the database."""
        port = _free_port()
        (self._home / "users.txt").write_text(f'"app" "{PASSWORD}"\n')
        (self._home / "pgbouncer.ini").write_text(
            f"[databases]\n{database} = host=127.0.0.1 port={self.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = plain\nauth_file = users.txt\n"
            "pool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
        )
        with subprocess.Popen([program, "-q", "pgbouncer.ini"], cwd=self._home, user=_USER) as bouncer:
            try:
                while not _is_listening(port):
                    assert bouncer.poll() is None
                    time.sleep(0.02)
                yield _url(port, database)
            finally:
                bouncer.kill()


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
