# SPDX-License-Identifier: Apache-2.0
"""Jobs with settings that `berth run` has no flag for."""


def submit(node, script, **spec):
    """Returns the status and the job, or the refusal."""
    return node.http("POST", "/api/jobs", {"image": "busybox", "command": ["sh", "-c", script], **spec})


def start(node, script, **spec):
    status, job = submit(node, script, **spec)
    assert status < 300, job
    return job["id"]


def output(node, script, **spec):
    """Of a job that must succeed."""
    job = node.wait(start(node, script, **spec))
    logs = node.berth("logs", job["id"])
    assert (job["outcome"], job.get("exit_code")) == ("exited", 0), (job, logs.stderr)
    return logs.stdout


def refusal(node, **spec):
    """Why a job was refused, or never started."""
    status, answer = submit(node, "true", **spec)
    if status >= 300:
        return str(answer)
    job = node.wait(answer["id"])
    assert job["outcome"] == "never_started", job
    return str(job)
