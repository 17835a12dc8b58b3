"""Whichever headers built it, gpuprof means the same to every CUPTI from 12.6 Update 2 on."""

import re
import shutil
from functools import cache
from pathlib import Path

import pytest
from declarations import VERSIONS, declarations_of, include_flags
from harness import BUILD, ROOT, clean_environment, execute

OLDEST, *LATER = VERSIONS
TEXT = "\n".join(path.read_text() for path in (ROOT / "libinject").rglob("*.[ch]"))
WORDS = set(re.findall(r"\w+", TEXT)) - {"CU_DEVICE_ATTRIBUTE_MAX"}  # a count, which may grow
PARAMETERS = {
    f"CUpti_{name}_Params" for name in re.findall(r"CUPTI_PARAMS\(\w+,\s+([A-Z]\w+)", TEXT)
} | {f"CUpti_{name}Params" for name in re.findall(r"CUPTI_PC_PARAMS\(\w+,\s+([A-Z]\w+)", TEXT)}


@cache
def declared(version):
    return declarations_of(version, PARAMETERS)


def used(table):
    return {name: value for name, value in table.items() if name in WORDS | PARAMETERS}


def lost_fields(old, new):
    """Those that we read or write, and that `new` does not have at the same offset and size."""
    return {
        path: place
        for path, place in old.items()
        if path.split(".")[-1] in WORDS and new.get(path) != place
    }


def objects_without_cuda(version):
    """Those of the plain build that include none of the headers, not even through ours."""
    directories = [Path(flag.removeprefix("-isystem")) for flag in include_flags(version)]

    @cache
    def includes_cuda(source):
        names = re.findall(r'#\s*include [<"](.*?)[>"]', (ROOT / source).read_text())
        return any((directory / name).exists() for name in names for directory in directories)

    for source in (ROOT / "libinject").rglob("*.c"):
        built = Path("obj", source.relative_to(ROOT)).with_suffix(".o")
        sources = re.findall(r"\S+\.[ch]\b", (BUILD / built).with_suffix(".d").read_text())
        if not any(map(includes_cuda, sources)):
            yield built


@pytest.mark.parametrize("version", [OLDEST, VERSIONS[-1]])
def test_the_product_compiles_with_the_oldest_and_newest_headers(version, tmp_path):
    for built in objects_without_cuda(version):
        (tmp_path / built).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(BUILD / built, tmp_path / built)
    assert not (tmp_path / "obj/libinject/cuda/cupti_api.o").exists()

    flags = f"CUDA_INCLUDES={' '.join(include_flags(version))}"
    command = ["make", "-s", f"BUILD={tmp_path}", flags, "CFLAGS=-O0", "WERROR=-Werror"]
    execute(command, ROOT, clean_environment(), timeout=900)
    assert (tmp_path / "lib/libgpuprof.so").exists()


def test_the_audit_sees_what_the_sources_use():
    oldest = declared(OLDEST)
    assert len(PARAMETERS) >= 30 and oldest.structs.keys() > PARAMETERS
    assert oldest.structs["CUpti_ActivityKernel9"]["start"] == (16, 8)
    assert "resourceHandle.stream" in oldest.structs["CUpti_ResourceData"]
    assert used(oldest.constants)["CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL"] == 10
    assert oldest.functions["ActivityEnable"] == "CUptiResult(CUpti_ActivityKind)"


@pytest.mark.parametrize("version", LATER)
def test_fields_stay_where_they_were(version):
    for name, fields in used(declared(OLDEST).structs).items():
        assert not lost_fields(fields, declared(version).structs[name]), name


@pytest.mark.parametrize("version", VERSIONS)
def test_later_kinds_of_record_begin_like_those_that_we_read(version):
    structs = declared(version).structs
    records = re.findall(r"typedef (CUpti_Activity\D+)(\d+) cupti_\w+_record;", TEXT)
    assert len(records) >= 5
    for family, ours in records:
        for number in range(int(ours) + 1, int(ours) + 20):
            if later := structs.get(f"{family}{number}"):
                assert not lost_fields(structs[family + ours], later), f"{family}{number}"


@pytest.mark.parametrize("version", LATER)
def test_parameters_are_passed_at_the_sizes_of_the_oldest(version):
    assert declared(version).passed_sizes == declared(OLDEST).own_sizes


@pytest.mark.parametrize("version", LATER)
def test_later_fields_of_parameters_fit_in_the_room_behind_them(version):
    (room,) = re.findall(r"#define CUPTI_ROOM_BYTES (\d+)", TEXT)
    growth = [declared(version).own_sizes[n] - declared(OLDEST).own_sizes[n] for n in PARAMETERS]
    assert 0 <= min(growth) <= max(growth) <= int(room) / 2


@pytest.mark.parametrize("version", LATER)
def test_the_structs_of_pc_samples_have_not_grown(version):
    """They are passed by `sizeof`, and some in arrays."""
    for name in ("Data", "PCData", "StallReason", "ConfigurationInfo"):
        struct = f"CUpti_PCSampling{name}"
        assert declared(version).structs[struct] == declared(OLDEST).structs[struct]


@pytest.mark.parametrize("version", LATER)
def test_constants_and_functions_stay_the_same(version):
    oldest, later = declared(OLDEST), declared(version)
    assert used(oldest.constants).items() <= later.constants.items()
    assert oldest.functions == later.functions


def test_what_we_declare_for_the_oldest_headers_is_as_the_newest_have_it():
    newest = declared(VERSIONS[-1])
    assert newest.constants["CUPTI_ERROR_INVALID_CHIP_NAME"] == 46
    assert [*newest.structs["CUpti_SubscriberParams"].items()][:4] == [
        ("structSize", (0, 8)),
        ("subscriberName", (8, 8)),
        ("oldSubscriberName", (16, 8)),
        ("oldSubscriberSize", (24, 8)),
    ]


@pytest.mark.parametrize("version", VERSIONS)
def test_every_driver_call_has_a_place_in_our_table(version):
    (limit,) = re.findall(r"#define CALLBACK_ID_LIMIT (\d+)", TEXT)
    assert declared(version).constants["CUPTI_DRIVER_TRACE_CBID_SIZE"] <= int(limit)
