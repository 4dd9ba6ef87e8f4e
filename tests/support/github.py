"""Enough of GitHub Actions to run a workflow's shell steps, with a bare repository and a stand-in for `gh`."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

# Notes each call, keeps a comment's body, and answers a query from the file named after the path's last part.
GH = """#!/bin/bash
echo "$*" >> "$HUB/calls"
case "$*" in
  *body=@*) last=${*: -1}; cp "${last#body=@}" "$HUB/comment" ;;
  "run download"*) cp -r "$HUB/artifacts/${*: -1}/." . ;;
  *--jq*) cat "$HUB/answer-${2##*/}" ;;
esac
"""


class GitHub:
    """`context` holds what expressions read, by dotted name. `results` and `logs` are by job and by step name."""

    def __init__(self, folder):
        self.folder = folder
        self.remote = folder / "remote.git"
        self.artifacts = folder / "artifacts"
        self.context = {"github.repository": "o/r", "github.token": "made-up-token"}
        self.results = {}
        self.logs = {}
        self.artifacts.mkdir(parents=True)
        (folder / "calls").touch()
        (folder / "gh").write_text(GH)
        (folder / "gh").chmod(0o755)
        self.answer("comments", "")
        self.answer("artifacts", "")
        subprocess.run(["git", "init", "-q", "--bare", "-b", "main", self.remote], check=True)

    def answer(self, name, text):
        (self.folder / f"answer-{name}").write_text(text)

    def read(self, name):
        """`calls` to `gh`, the last `comment`, or the jobs' `summary`."""
        return (self.folder / name).read_text()

    def run(self, file, *jobs, skip=()):
        """Runs those jobs, or all. The steps named in `skip` pass without running, as does the installation."""
        workflow = yaml.safe_load(Path(".github/workflows", file).read_text())
        for name in jobs or workflow["jobs"]:
            job = workflow["jobs"][name]
            is_ready = "needs" not in job or self.results.get(job["needs"], "success") == "success"
            self.results[name] = "skipped"
            if self._holds(job, is_ready):
                self.results[name] = self._run_job(job, workflow.get("env", {}), skip)
                for key, value in job.get("outputs", {}).items():
                    self.context[f"needs.{name}.outputs.{key}"] = self._fill(value)
        return self.results

    def _run_job(self, job, env, skip):
        home = Path(tempfile.mkdtemp(dir=self.folder))
        workspace, temp = home / "workspace", home / "temp"
        workspace.mkdir()
        temp.mkdir()
        self.context |= {"runner.temp": str(temp), "job.status": "success"}
        for step in job["steps"]:
            outcome = "skipped"
            if self._holds(step, self.context["job.status"] == "success"):
                outcome = "success"
                if "uses" in step:
                    self._act(step, workspace)
                elif step.get("id") != "install" and step["name"] not in skip:
                    folder = job.get("defaults", {}).get("run", {}).get("working-directory", ".")
                    if not self._shell(step, env, workspace, folder):
                        outcome = self.context["job.status"] = "failure"
            self.context[f"steps.{step.get('id')}.outcome"] = outcome
        return self.context["job.status"]

    def _shell(self, step, env, workspace, folder):
        assert "${{" not in step["run"], "a value that is pasted into a script can run as code"
        output = workspace.parent / "output"
        output.write_text("")
        variables = {
            "PATH": os.pathsep.join([str(self.folder), str(Path(sys.executable).parent), os.environ["PATH"]]),
            "HUB": str(self.folder),
            "RUNNER_TEMP": self.context["runner.temp"],
            "GITHUB_WORKSPACE": str(workspace),
            "GITHUB_OUTPUT": str(output),
            "GITHUB_STEP_SUMMARY": str(self.folder / "summary"),
            "GITHUB_REPOSITORY": self.context["github.repository"],
            "GITHUB_SERVER_URL": "https://github.invalid",
            "GITHUB_RUN_ID": "99",
        } | {name: self._fill(value) for name, value in (env | step.get("env", {})).items()}
        result = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", step["run"]],
            cwd=workspace / folder,
            env=os.environ | variables,
            capture_output=True,
            text=True,
        )
        self.logs[step["name"]] = result.stdout + result.stderr
        print(f"--- {step['name']}: {result.returncode}\n{self.logs[step['name']]}")
        for name, value in (line.split("=", 1) for line in output.read_text().splitlines()):
            self.context[f"steps.{step['id']}.outputs.{name}"] = value
        return result.returncode == 0

    def _act(self, step, workspace):
        action = step["uses"].partition("@")[0]
        inputs = {name: self._fill(str(value)) for name, value in step["with"].items()}
        if action == "actions/checkout":
            subprocess.run(["git", "clone", "-q", self.remote, workspace], check=True)
            commit = inputs.get("ref") or self.context.get("github.sha", "main")
            subprocess.run(["git", "checkout", "-q", "--detach", commit], cwd=workspace, check=True)
        elif action == "actions/upload-artifact":
            target = self.artifacts / inputs["name"]
            shutil.rmtree(target, ignore_errors=True)
            target.mkdir()
            for path in filter(Path.exists, map(Path, inputs["path"].splitlines())):
                for file in path.iterdir() if path.is_dir() else [path]:
                    (shutil.copytree if file.is_dir() else shutil.copy)(file, target / file.name)
        elif action == "actions/download-artifact":
            for artifact in self.artifacts.iterdir():
                shutil.copytree(artifact, inputs["path"], dirs_exist_ok=True)

    def _holds(self, job_or_step, is_ready):
        condition = job_or_step.get("if", "'yes'").strip().removeprefix("${{").removesuffix("}}")
        runs_after_failure = "always()" in condition or "cancelled()" in condition
        return (is_ready or runs_after_failure) and self._evaluate(condition)

    def _fill(self, text):
        return re.sub(r"\$\{\{(.*?)\}\}", lambda found: self._evaluate(found[1]), text)

    def _evaluate(self, expression):
        words = {"&&": "and", "||": "or", "always()": "True", "!cancelled()": "True", "==": "==", "!=": "!="}
        python = [
            word if word.startswith("'") else words.get(word) or repr(self.context.get(word, ""))
            for word in expression.split()
        ]
        return eval(" ".join(python))
