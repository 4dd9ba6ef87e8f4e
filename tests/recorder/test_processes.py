"""Forked children, and processes that record one file together."""

import os
import subprocess
import sys

import pytest

from llmcassette import load

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

JOBS = """
import multiprocessing, sys, app
from llmcassette import llm_cassette

def job(text, everyone):
    with llm_cassette("jobs.yaml", on_unused="fail"):
        everyone.wait()
        app.ask(text)
        everyone.wait()
        assert not text.startswith("fails")

if __name__ == "__main__":
    context = multiprocessing.get_context(sys.argv[1])
    everyone = context.Barrier(len(sys.argv[2:]))
    jobs = [context.Process(target=job, args=(text, everyone)) for text in sys.argv[2:]]
    for step in ("start", "join"):
        [getattr(one, step)() for one in jobs]
    sys.exit(sum(one.exitcode for one in jobs))
"""


@pytest.fixture
def run(project):
    def run(script, mode, *arguments):
        project.makepyfile(script=script)
        environment = os.environ | {"LLMCASSETTE_MODE": mode}
        return subprocess.run([sys.executable, "script.py", *arguments], env=environment, timeout=120).returncode

    return run


def asked(path):
    return sorted(call.messages[0]["content"] for call in load(path).calls)


def test_a_child_that_exits_last_does_not_save_its_old_copy(run, project):
    script = """
        import os, sys, app
        from llmcassette import llm_cassette

        reader, writer = os.pipe()
        with llm_cassette("fork.yaml"):
            app.ask("before")
            if os.fork() == 0:
                os.read(reader, 1)
                sys.exit(int(sys.argv[1]))
            app.ask("after")
        os.write(writer, b"x")
        os.wait()
    """
    for code in "01":
        assert run(script, "record", code) == 0
        assert asked(project.path / "cassettes/fork.yaml") == ["after", "before"]
    assert os.listdir(project.path / "cassettes") == ["fork.yaml"]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_jobs_keep_each_others_calls_and_a_later_run_replaces_them(method, run, project, server):
    path = project.path / "cassettes/jobs.yaml"
    assert run(JOBS, "record", method, *"abc") == 0
    assert asked(path) == [*"abc"]
    assert run(JOBS, "replay", method, *"abc") == 0
    assert run(JOBS, "missing", method, *"abcd") == 0
    assert (asked(path), len(server.requests)) == ([*"abcd"], 4)
    assert run(JOBS, "record", method, *"xy") == 0
    assert asked(path) == [*"xy"]


def test_jobs_that_fail_keep_each_others_calls_too(run, project):
    assert run(JOBS, "record", "fork", "fails 1", "fails 2", "passes") == 2
    assert asked(project.path / "cassettes/jobs.yaml.new") == ["fails 1", "fails 2"]


def test_a_pool_with_more_jobs_than_workers_keeps_them_all(run, project):
    script = """
        import multiprocessing, app
        from llmcassette import llm_cassette

        both = multiprocessing.Barrier(2)

        def job(number):
            with llm_cassette("pool.yaml"):
                both.wait()
                app.ask(str(number))
            both.wait()

        with multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map(job, range(6), chunksize=1)
    """
    assert run(script, "record") == 0
    assert asked(project.path / "cassettes/pool.yaml") == [*"012345"]


@pytest.mark.parametrize("first", "ab")
def test_a_job_that_gets_the_stored_answer_again_keeps_it_beside_a_new_job(first, run, project, server, monkeypatch):
    script = """
        import os, sys, app
        from llmcassette import llm_cassette

        def job(text, before_saving=int):
            with llm_cassette("jobs.yaml"):
                app.ask(text)
                before_saving()

        def other_job():
            if os.fork() == 0:
                job(sys.argv[2])
                os._exit(0)
            os.wait()

        job(sys.argv[1], other_job if sys.argv[2:] else int)
    """
    server.say(*["Same"] * 4)
    monkeypatch.setenv("TMPDIR", str(project.mkdir("temp")))
    path = project.path / "cassettes/jobs.yaml"
    assert run(script, "record", "a") == 0
    assert run(script, "record", *sorted("ab", key=first.__eq__)) == 0
    assert asked(path) == [*"ab"]
    assert run(script, "record", "c") == 0
    assert asked(path) == ["c"]


def test_a_worker_adds_up_its_blocks(run, project, server, monkeypatch):
    script = """
        import multiprocessing, app
        from llmcassette import llm_cassette

        def job():
            for text in "aab":
                with llm_cassette("jobs.yaml"):
                    app.ask(text)

        multiprocessing.get_context("fork").Process(target=job).start()
    """
    server.say(*["Same"] * 3)
    monkeypatch.setenv("TMPDIR", str(project.mkdir("temp")))
    assert run(script, "record") == 0
    assert asked(project.path / "cassettes/jobs.yaml") == [*"aab"]


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_pool_with_a_new_process_for_each_job_keeps_them_all(method, run, project, server):
    script = """
        import multiprocessing, sys

        def job(text):
            import app, llmcassette

            with llmcassette.llm_cassette("pool.yaml"):
                app.ask(text)

        if __name__ == "__main__":
            with multiprocessing.get_context(sys.argv[1]).Pool(1, maxtasksperchild=1) as pool:
                pool.map(job, sys.argv[2], chunksize=1)
    """
    server.say(*["Same"] * 6)
    for jobs in ("a", "abc", "xy"):
        assert run(script, "record", method, jobs) == 0
        assert asked(project.path / "cassettes/pool.yaml") == [*jobs]


def test_nothing_stays_in_the_temp_folder(run, project, server, monkeypatch):
    server.say("Same", "Same")
    monkeypatch.setenv("TMPDIR", str(temp := project.mkdir("temp")))
    for _ in range(2):
        assert run("import app, llmcassette\nwith llmcassette.llm_cassette('a'): app.ask()", "record") == 0
    assert (len(server.requests), os.listdir(temp)) == (2, [])


def test_a_session_fixture_that_each_worker_runs_is_stored_once(project, monkeypatch):
    project.makepyfile(
        """
        import os, time, pathlib, app, llmcassette, pytest

        @pytest.fixture(scope="session")
        def index(tmp_path_factory, worker_id):
            with llmcassette.llm_cassette("index.yaml"):
                app.ask(os.environ["DOCUMENTS"])
                (shared := tmp_path_factory.getbasetemp().parent).joinpath(worker_id).touch()
                while len(list(shared.glob("gw*"))) < 2:
                    time.sleep(0.01)

        def test(index): pass
        """
    )
    for mode, documents in (("record", "a b"), ("missing", "a b c")):
        monkeypatch.setenv("DOCUMENTS", documents)
        project.run_tests("-p", "xdist.plugin", "-n2", "--dist=each", f"--llm-mode={mode}").assert_outcomes(passed=2)
        assert asked(project.path / "cassettes/index.yaml") == [documents]


def test_another_projects_test_of_the_same_name_is_not_replaced(project, server):
    for name in ("billing", "search"):
        (folder := project.mkdir(name)).joinpath("pyproject.toml").write_text("[tool.llmcassette]\ndir = '../tapes'\n")
        (folder / "job.py").write_text(f"import app, llmcassette as l\nwith l.llm_cassette('a'): app.ask('{name}')")
        environment = os.environ | {"LLMCASSETTE_MODE": "record", "PYTHONPATH": str(project.path)}
        done = subprocess.run([sys.executable, "job.py"], cwd=folder, env=environment, capture_output=True, text=True)
    assert "billing has a test of the same name" in done.stderr and len(server.requests) == 1
    assert asked(project.path / "tapes/a.yaml") == ["billing"]
