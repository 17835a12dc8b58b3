"""The pages of sweeps, of runs by their tags, and of diffs."""

from fake_machine import APP, word

UNKNOWN = "\u2013"
HOSTILE = "<img src=x onerror=alert(1)>"
# A kernel takes $N microseconds for each letter of $KIND, and one point fails.
BENCH = f"""#!/bin/sh
[ "$N$KIND" = 200a ] && exit 3
printf '%s\\n' init 'repeat 5' 'push step' "launch k us=$((N * ${{#KIND}}))" pop sync done > s$$
exec {APP} s$$
"""


def steps(name, us):
    return f"repeat 6 ; push {word(name)} ; launch {word(name)}_k us={us} ; pop ; sync ; done"


def test_a_sweep_has_a_chart_against_each_axis_with_a_gap_for_a_failure(open_page, machine):
    (machine.directory / "bench").write_text(BENCH)
    (machine.directory / "s.yaml").write_text(
        "command: sh bench\naxes: {N: [400, 100, 200], KIND: [a, bb]}\nsettings: {counters: off}"
    )
    tab = open_page("sweep", "s.yaml", status=1, width=700)
    assert "N=200 KIND=a: " in tab.view.locator(".notice").inner_text()
    assert tab.tips(tab.card("Against N").get_by_role("img")) == {
        "N=100": {"KIND=a": "100 \u00b5s", "KIND=bb": "200 \u00b5s"},
        "N=200": {"KIND=a": UNKNOWN, "KIND=bb": "400 \u00b5s"},
        "N=400": {"KIND=a": "400 \u00b5s", "KIND=bb": "800 \u00b5s"},
    }
    tab.view.get_by_role("combobox", name="Figure").select_option("Total GPU time")
    tab.view.get_by_role("combobox", name="N", exact=True).select_option("400")
    assert tab.tips(tab.card("Against KIND").get_by_role("img")) == {
        "KIND=a": {"N=400": "2 ms"},
        "KIND=bb": {"N=400": "4 ms"},
    }
    tab.show("Ranges")
    assert tab.column("ranges", "Status") == ["ok"] * 4 + ["failed", "ok"]
    tab.visit_all()


def test_runs_are_charted_by_their_tags_whatever_those_are(open_page, machine):
    for tags, us in ((f"constructor={HOSTILE}", 10), ("constructor=7", 20), ("other=1", 30)):
        machine.profile(f"init ; {steps('step', us)}", tags=tags)
    tab = open_page("report", "--all")
    tips = tab.tips(tab.card("Against constructor").get_by_role("img"))
    assert list(tips) == [f"constructor={value}" for value in (HOSTILE, 7, UNKNOWN)]
    tab.visit_all()


def test_a_diff_leads_with_what_fails_its_gate(open_page, machine):
    for side, times in (("base", (100, 100, 100)), ("new", (100, 50, 200))):
        names = ("same", "better", HOSTILE, f"only in {side}")
        script = " ; ".join(map(steps, names, (*times, 10)))
        machine.profile(f"init ; {script}", output=side)
    tab = open_page("diff", "base", "new", "--fail-above", "5", status=1)
    notice = tab.view.locator(".notice.bad").inner_text()
    assert "Failed the gate of 5%" in notice and f"see range {HOSTILE}" in notice
    job = tab.rows("times")[0]
    assert (job["Time"], job["Change"], job["Verdict"]) == ("GPU time", "+16.1%", "slower fails")
    rows = tab.rows("ranges")
    assert [(row["Range"], row["Change"], row["Of job"]) for row in rows] == [
        (HOSTILE, "+100.0%", "+32.3%"),
        ("better", "\u221250.0%", "\u221216.1%"),
        ("only in base", UNKNOWN, "\u22123.2%"),
        ("only in new", UNKNOWN, "+3.2%"),
        ("same", "+0.0%", "+0.0%"),
    ]
    assert [row["Verdict"] for row in rows[:4]] == [
        "slower fails",
        "faster",
        "vanished",
        "appeared",
    ]
    assert tab.pairs(tab.view)["Slower"] == "2"
    tab.visit_all()


def test_a_diff_says_what_runs_more_often(open_page, machine):
    for side, count, times in (("base", 12, 1), ("new", 6, 3)):
        work = f"launch head us=500 ; launch gemm us=50 times={times}"
        script = f"init ; repeat {count} ; push token ; {work} ; pop ; sync ; done"
        machine.profile(script, output=side)
    tab = open_page("diff", "base", "new")
    assert tab.column("kernels", "Verdict") == ["runs 3.0\u00d7 as often", "within noise"]
    assert tab.pairs(tab.view)["More or less often"] == "1"
    tab.visit_all()
