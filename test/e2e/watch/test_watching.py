"""What top and serve show of programs while they run."""

import re
import signal
import time

from fake_machine import eventually
from harness import Run
from nccl_scripts import MIB, call, join, rank_variables, steps
from pytest import approx
from watching import DECODER, serving, top_rows, topping

SLOW_LOOP = "init ; until stop ; push step ; launch k us=1000 ; sync ; pop ; sleep 10 ; done"


class Scraper:
    """Checks at each scrape that no counter has fallen."""

    def __init__(self, server):
        self.server, self.counters = server, {}

    def __call__(self):
        time.sleep(0.1)
        metrics = self.server.scrape()
        counters = metrics.counters()
        assert not [key for key in counters if counters[key] < self.counters.get(key, 0)]
        self.counters |= counters
        return metrics


def said_by_top(machine):
    return " ".join(machine.gpuprof("top", "--once").stdout.split())


def test_work_that_triples_between_windows_of_tracing_shows(machine, output, start):
    def median():
        return scrape().value("kernel_recent_median_seconds", kernel="attention")

    def token_gpu():
        return scrape().value("range_recent_gpu_seconds", range="token")

    program = start(DECODER)
    with serving(output) as server, topping(output) as top:
        scrape = Scraper(server)
        eventually(lambda: scrape().value("kernel_launches_total", kernel="attention") > 1000, 90)
        eventually(lambda: median() == approx(2e-3, rel=0.01), 60)
        eventually(lambda: top.seconds("attention", "median") == approx(2e-3), 60)

        (machine.directory / "triple").touch()
        eventually(lambda: median() == approx(6e-3, rel=0.01), 60)
        eventually(lambda: top.seconds("attention", "median") == approx(6e-3), 60)
        eventually(lambda: token_gpu() == approx(6.02e-3, rel=0.03), 60)
        eventually(lambda: top.seconds("token", "wall") > 5.9e-3, 60)

        (machine.directory / "stop").touch()
        assert program.wait() == 0 and top.process.wait(60) == 0
        top.reader.join()
        final = scrape()

    report = Run(machine.directory, None).report()
    token, attention = report.range("token"), report.kernel("attention")
    assert attention["traced_count"] < attention["count"]
    assert final.value("range_instances_total", range="token") == token["count"]
    assert final.value("range_wall_seconds_count", range="token") == token["count"]
    assert final.value("kernel_launches_total", kernel="attention") == attention["count"]
    assert final.value("processes", state="finished") == 1
    assert not final.all("range_recent_median_seconds")
    assert top_rows(top.text)["token"]["count"] == f"{token['count']:,}"


def test_memory_that_was_allocated_earlier_shows(machine, output, start):
    start(f"init ; allocate 3000000 ; allocate 500000 ; free 500000 ; {SLOW_LOOP}")
    eventually(lambda: any(output.glob("*/*.snapshot")), 60)
    with serving(output) as server:
        eventually(lambda: server.scrape().value("device_allocated_bytes") == 3e6, 60)
    eventually(lambda: " 3.00 MB" in said_by_top(machine), 60)


def test_runs_come_and_go_and_a_killed_process_keeps_its_figures(machine, output, start):
    with serving(output) as server:
        scrape = Scraper(server)
        assert not scrape().all("process_running")

        ranks = [start(SLOW_LOOP, {"RANK": r, "WORLD_SIZE": 2}, run_id="job") for r in (0, 1)]
        eventually(lambda: len(scrape().all("range_recent_median_seconds", run="job")) == 2, 60)
        assert "reload the page" not in server.text("/") and "running" in server.text("/")

        ranks[1].send_signal(signal.SIGKILL)
        ranks[1].wait()
        metrics = scrape()
        assert [metrics.value("process_killed", rank=r) for r in "01"] == [0, 1]
        assert metrics.value("range_instances_total", rank="1") > 0
        eventually(lambda: scrape().labels("range_recent_median_seconds", "rank") == ["0"], 60)
        eventually(lambda: "1 running, 1 killed" in said_by_top(machine), 60)

        (machine.directory / "stop").touch()
        ranks[0].wait()
        (output / "job").rename(machine.directory / "job")
        assert not scrape().all("process_running")


def test_a_hang_is_named_while_it_lasts_and_after_sigkill(machine, output, start):
    script = "init ; launch warm us=5 ; sync ; push step ; launch spin us=3600000000 ; sync"
    program = start(script)
    with serving(output) as server:
        for _ in ("running", "killed"):
            ((labels, age_s),) = eventually(
                lambda: Scraper(server)().all("hang_age_seconds", launch="spin"), 60
            )
            assert labels["range"] == "step" and age_s > 1

            said = said_by_top(machine)
            assert "possible hang: " in said and "the kernel spin in range step" in said
            program.kill()
            program.wait()


def test_the_rank_that_stays_away_from_a_collective_is_named(machine, output, start):
    together = steps(5, call("AllReduce", MIB, 100))
    start(f"{join(0)} ; {together} ; {call('Broadcast', 64, 100)} ; await go", rank_variables(0, 2))
    late = f"await late ; {call('Broadcast', 64, 100)}"
    start(f"{join(1)} ; {together} ; {late} ; await go", rank_variables(1, 2))

    with serving(output) as server:
        scrape = Scraper(server)
        ((labels, waited_s),) = eventually(
            lambda: scrape().all("absence_seconds", operation="Broadcast"), 60
        )
        assert labels["rank"] == "1" and waited_s >= 2

        eventually(
            lambda: scrape().value("collective_gpu_seconds_total", rank="1") == approx(500e-6), 60
        )
        metrics = scrape()
        assert [metrics.value("communicator_calls_total", rank=rank) for rank in "01"] == [6, 5]
        assert metrics.value("collective_bytes_total", rank="1", size=str(MIB)) == 5 * MIB

        absent = re.compile(r"absent: rank 1 on .* has not joined collective 6 \(Broadcast")
        eventually(lambda: absent.search(said_by_top(machine)), 60)

        (machine.directory / "late").touch()
        eventually(lambda: not scrape().all("absence_seconds"), 60)
