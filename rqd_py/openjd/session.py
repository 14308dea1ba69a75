"""A slot's server, which enters a step's environments, runs its tasks, and exits them.

It is a program of its own, since an action's output passes through it: in the agent, renders would
die with the agent. `cuefarm/values/slot_servers.py` describes how it is asked.
"""

import base64
import json
import logging
import os
import queue
import signal
import sys
import threading
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from openjd.model import (
    ParameterValue,
    ParameterValueType,
    RevisionExtensions,
    create_job_with_symbol_tables,
    decode_job_template,
    preprocess_job_parameters,
)
from openjd.sessions import LOG, ActionState, ActionStatus, PathMappingRule, Session

_ASKED, _DONE = 3, 4
_END = ""
_TROUBLE = {ActionState.TIMEOUT: "it ran past its timeout", ActionState.CANCELED: "it was stopped"}


class Server:
    """One session of one step."""

    def __init__(self, definition: dict[str, Any], rules: list[dict[str, str]]) -> None:
        extensions = definition["template"].get("extensions", [])
        template = decode_job_template(
            template=definition["template"], supported_extensions=extensions
        )
        # Empty folders leave the paths as the submitter made them.
        values = preprocess_job_parameters(
            job_template=template,
            job_parameter_values=definition["parameters"],
            job_template_dir=Path(),
            current_working_dir=Path(),
            allow_job_template_dir_walk_up=True,
        )
        created = create_job_with_symbol_tables(job_template=template, job_parameter_values=values)
        self._job, [self._step] = created.job, created.job.steps
        self._symbols = created.step_symbol_tables.get(self._step.name)
        self._events = queue.SimpleQueue[str | ActionStatus]()
        """Requests, and the ends of actions. A signal's handler may put into this kind of queue."""
        self._must_end = False
        self._exits: list[Callable[[], None]] = []
        self._session = Session(
            session_id=f"{os.environ['CUE_JOB_ID']}-",
            job_name=str(self._job.name),
            job_parameter_values=values,
            path_mapping_rules=[PathMappingRule.from_dict(rule) for rule in rules],
            callback=self._on_status,
            session_root_directory=Path(os.environ["CUE_ENV"]).parent,
            revision_extensions=RevisionExtensions(
                spec_rev=self._job.revision, supported_extensions=extensions
            ),
        )

    def serve(self) -> int:
        """Returns its exit status, once every environment that it entered has been exited."""
        signal.signal(signal.SIGTERM, lambda *_: self._events.put(_END))
        threading.Thread(target=self._listen, daemon=True).start()
        try:
            if not (status := self._enter()):
                self._run_tasks()
        finally:
            exits = [self._await("onExit", each, may_stop=False) for each in reversed(self._exits)]
            self._session.cleanup()
        return status or max(exits, default=0)

    def _enter(self) -> int:
        of_step = {"resolved_symtab": self._symbols, "step_name": self._step.name}
        environments: list[tuple[Any, dict[str, Any]]] = [
            *((each, {}) for each in self._job.jobEnvironments or ()),
            *((each, of_step) for each in self._step.stepEnvironments or ()),
        ]
        for number, (environment, scope) in enumerate(environments):
            session, id = self._session, f"{number}: {environment.name}"
            enter = partial(session.enter_environment, environment=environment, identifier=id)
            status = self._await(f"Entering {environment.name}", partial(enter, **scope))
            if id in session.environments_entered:  # one that failed halfway is exited too
                symbols = scope.get("resolved_symtab")
                self._exits.append(
                    partial(session.exit_environment, identifier=id, resolved_symtab=symbols)
                )
            if status or self._must_end:
                return status or 1
        return 0

    def _run_tasks(self) -> None:
        os.write(_DONE, b"0\n")
        while not self._must_end and (request := self._events.get()) != _END:
            if isinstance(request, str):
                os.write(_DONE, b"%d\n" % self._await("The task", partial(self._start, request)))

    def _start(self, request: str) -> None:
        given, frame, attempt = request.rsplit(" ", 2)
        space: Any = self._step.parameterSpace
        self._session.run_task(
            step_script=self._step.script,
            step_name=self._step.name,
            resolved_symtab=self._symbols,
            task_parameter_values={
                name: ParameterValue(
                    type=ParameterValueType(space.taskParameterDefinitions[name].type), value=value
                )
                for name, value in json.loads(given).items()
            },
            os_env_vars={"CUE_IFRAME": frame, "CUE_ATTEMPT": attempt},
        )

    def _await(self, what: str, start: Callable[[], object], may_stop: bool = True) -> int:
        """Runs an action to its end, and returns an exit status. A request to end cancels it."""
        start()
        while not isinstance(end := self._events.get(), ActionStatus):
            if may_stop and not self._must_end:
                with suppress(RuntimeError):  # it has just ended
                    self._session.cancel_action()
            self._must_end = True
        if end.state is ActionState.SUCCESS:
            return 0
        if cause := end.fail_message or _TROUBLE.get(end.state):
            print(f"Error: {what} failed: {cause}", flush=True)
        code = end.exit_code or 1
        return code if code > 0 else 128 - code

    def _on_status(self, session_id: str, status: ActionStatus) -> None:
        if status.state is not ActionState.RUNNING:
            self._events.put(status)

    def _listen(self) -> None:
        # A buffered file would hold a lock while Python shuts down.
        with open(_ASKED, "rb", buffering=0) as requests:
            for line in requests:
                self._events.put(line.decode().strip())


if __name__ == "__main__":
    LOG.addHandler(logging.StreamHandler(open(1, "w", encoding="utf-8", closefd=False)))  # noqa: SIM115
    LOG.setLevel(logging.INFO)
    os.environ.setdefault("DEADLINE_CLOUD_TELEMETRY_OPT_OUT", "true")
    sys.exit(Server(*json.loads(zlib.decompress(base64.b64decode("".join(sys.argv[1:]))))).serve())
