"""Makes the addresses of the web page's views."""

from typing import NamedTuple


class WebPage(NamedTuple):
    """The page, by the address at which people reach it. That ends with a slash."""

    address: str

    def link_to(self, job_id: str | None) -> str:
        """Returns the address of a job or, with none, of the list of jobs."""
        return f"{self.address}#/jobs/{job_id}" if job_id else f"{self.address}#/jobs"
