"""Prints the pending job of this name, if there is one."""

import sys

from opencue import api

if api.isJobPending(sys.argv[1]):
    job = api.findJob(sys.argv[1])
    print(job.id(), "paused" * job.data.is_paused)
