"""A studio's own PostgreSQL, on loopback, which a test may kill, copy and promote."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg

from cuebot_py.store.programs import find_programs
from tests.support.waiting import is_alive, until

PASSWORD = "s3cret-word"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def url_of(*ports):
    places = ",".join(f"127.0.0.1:{port}" for port in ports)
    return f"postgresql://farm:{PASSWORD}@{places}/postgres?sslmode=disable"


class Postgres:
    def __init__(self, standby_of=None, env=None):
        self._variables = [f"{name}={value}" for name, value in (env or {}).items()]
        self.port = free_port()
        self.url = url_of(self.port)
        self.process = None
        self._primary = standby_of
        self._folder = Path(tempfile.mkdtemp(prefix="cuefarm-test-"))  # pytest's is closed to it
        # `Popen(user=...)` would run gRPC's fork handlers, which can hang or crash the child.
        self._as_nobody = ["setpriv", "--reuid", "nobody"] if os.geteuid() == 0 else []

    def __enter__(self):
        (self._folder / "password").write_text(PASSWORD)
        if self._as_nobody:
            shutil.chown(self._folder, "nobody")
        if self._primary:
            self._run("pg_basebackup", "-D", "data", "-R", "-c", "fast", "-d", self._primary.url)
        else:
            access = "-U", "farm", "-A", "scram-sha-256", "--pwfile", "password"
            self._run("initdb", "-D", "data", *access, "-E", "UTF8", "--locale", "C", "--no-sync")
        self.start()
        return self

    def __exit__(self, *exception):
        self.kill()
        shutil.rmtree(self._folder)

    def start(self):
        options = "-D", "data", "-p", str(self.port), "-h", "127.0.0.1", "-k", ""
        self.process = self._spawn("postgres", *options)
        until(self._answers)

    def kill(self):
        with suppress(psutil.NoSuchProcess):
            self.process.send_signal(signal.SIGSTOP)  # so that it forks no more
            family = psutil.Process(self.process.pid).children() if self._runs() else []
            self.process.kill()
            self.process.wait()
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            until(lambda: not any(is_alive(process.pid) for process in family))

    def sql(self, statement):
        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def _runs(self):
        return self.process.poll() is None

    def _answers(self):
        assert self._runs(), (self._folder / "log").read_text()[-2000:]
        with suppress(psycopg.OperationalError):
            return self.sql("SELECT 1")

    def _run(self, *command):
        assert self._spawn(*command).wait() == 0, (self._folder / "log").read_text()

    def _spawn(self, program, *arguments):
        with (self._folder / "log").open("a") as log:
            env = ["env", *self._variables] if program == "postgres" else []
            command = [*self._as_nobody, *env, find_programs(None) / program, *arguments]
            return subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log)
