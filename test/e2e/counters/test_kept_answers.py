"""The answers of the real CUPTI that the fake keeps, on which the other tests of counters rest."""

from fake_machine import plain_only


@plain_only
def test_they_are_the_real_ones_whichever_of_them_is_missing(machine):
    answers = machine.directory / "answers"
    answers.mkdir()

    def listing(directory):
        return machine.gpuprof("metrics", env={"FAKE_HOST_ANSWERS": directory}).stdout

    real = listing(None)
    assert "sm__throughput" in real and listing(answers) == real
    kept = {path: path.read_bytes() for path in answers.iterdir()}
    assert len(kept) > 10 and listing(answers) == real

    for path in sorted(kept)[:: len(kept) // 5]:
        path.unlink()
        assert listing(answers) == real and path.read_bytes() == kept[path]
