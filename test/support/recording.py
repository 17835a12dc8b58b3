"""Reads recordings by docs/formats.md alone, as a check on both."""

import struct
import zlib

HOST = ["thread", "+host_time"]
RANGE = [*HOST, "domain", "name", "id", "payload_type", "payload", "flags", "color", "category"]
WORK = ["+gpu_time", "+gpu_launch", "duration", "queue", "shape", "graph", "graph_node"]
TRANSFER = [*WORK, "bytes", "kind", "source", "destination", "batch_size", "launch_context"]
VALUES = ["+gpu_time", "launch", "duration", "device", "set", "$values"]
STACK = ["stack", "new_operators"]
FRAME = ["id", "parent", "kind", "name", "file", "line", "class", "shapes", "types", "build_id"]
TEXTS = {"name", "domain", "symbol", "file", "class", "shapes", "types", "build_id"}
LAST_LAUNCHING_CALL, WAIT = 4, 5
RECORDS = {
    1: ("info", ["$key", "$value"]),
    2: ("string", ["id", "$text"]),
    3: ("thread", ["thread", "tid", "name", "is_main"]),
    4: ("thread_reset", HOST),
    5: ("name", ["kind", "domain", "id", "name"]),
    7: ("queue", ["id", "device", "context", "stream"]),
    8: ("shape", ["id", "symbol", "grid_x"]),
    10: ("push", RANGE),
    11: ("pop", RANGE),
    12: ("start", RANGE),
    13: ("end", RANGE),
    14: ("mark", RANGE),
    15: ("call", [*HOST, "kind", "name", "duration"]),
    16: ("kernel", [*WORK, "launch_context"]),
    17: ("copy", TRANSFER),
    18: ("memset", TRANSFER),
    19: ("memory", ["+gpu_time", "+gpu_launch", "address", "bytes"]),
    20: ("counters", VALUES),
    21: ("sample", VALUES),
    22: ("stall", [*HOST, "duration", "disturbs"]),
    23: ("clocks", [*HOST, "device", "sm_mhz"]),
    24: ("window", [*HOST, "open"]),
    25: ("watermark", ["time", "launch"]),
    28: ("snapshot", ["$profile"]),
    29: ("finish", [*HOST, "snapshot_offset"]),
    32: ("launch_context", ["id", "parent", "domain", "name", "ordinal", "is_start_end", *STACK]),
    33: ("tracing", [*HOST, "is_on"]),
    34: ("frame", [*FRAME, "address"]),
    35: ("stack_sample", [*HOST, "stack", "period"]),
    36: ("optimizer_step", [*HOST, "stack"]),
    37: ("graph_node", [*HOST, "id", "original"]),
    40: ("suspect", ["time", "kind", "name"]),
    41: ("hang", ["time", "age", "suspect_count"]),
    42: ("collective", [*HOST, "launch", "part_count", "communicator", "ordinal"]),
    43: ("communicator", [*HOST, "id", "ranks", "rank_plus_one", "call_count", "quiet"]),
    48: ("call_so_far", [*HOST, "kind", "name", "duration"]),
}


def varint(data, at):
    value = shift = 0
    while at < len(data):
        value |= (data[at] & 0x7F) << shift
        shift += 7
        at += 1
        if data[at - 1] < 0x80:
            break
    return value, at


def blocks(data):
    """The offset and the records of each block."""
    magic, version, header_bytes = struct.unpack_from("<8sII", data)
    assert (magic, header_bytes) == (b"GPUPROF\n", 16) and version in (1, 2)
    at = 16
    while at < len(data):
        magic, size, checksum, header_checksum = struct.unpack_from("<4I", data, at)
        records = data[at + 16 : at + 16 + size]
        assert (magic, checksum) == (0x4B42C0FE, zlib.crc32(records))
        assert header_checksum == zlib.crc32(data[at : at + 12])
        yield at, records
        at += 16 + size


def bundle_members(data):
    """The name and the bytes of each recording in a file of several."""
    magic, version, _, _, size, checksum, _ = struct.unpack_from("<8s6I", data)
    entries = data[32 : 32 + size]
    assert (magic, version, checksum) == (b"GPUPROF\n", 1001, zlib.crc32(entries))
    at = 32 + size
    for member_size, name in struct.iter_unpack("<Q120s", entries):
        yield name.rstrip(b"\0").decode(), data[at : at + member_size]
        at += member_size
    assert at == len(data)


def block(records):
    header = struct.pack("<3I", 0x4B42C0FE, len(records), zlib.crc32(records))
    return header + struct.pack("<I", zlib.crc32(header)) + records


def fields(payload, names, previous):
    at = 0
    for name in names:
        value, at = varint(payload, at)
        if name[0] == "$":
            yield name[1:], payload[at : at + value]
            at += value
        elif name[0] == "+":
            previous[name] = previous.get(name, 0) + ((value >> 1) ^ -(value & 1))
            yield name.partition("_")[2], previous[name]
        else:
            yield name, value


def call_fields(payload):
    """Those after the duration depend on the call's kind."""
    kind = dict(fields(payload, ["thread", "time", "kind"], {}))["kind"]
    launch = ["launch_change"] if kind <= LAST_LAUNCHING_CALL else []
    own = ["context", "stream", "wait_launch"] if kind == WAIT else ["model"]
    return [*launch, "symbol", "flags", "result", *own, *STACK]


def events(path, on_gpu=True):
    """The records of the types above, as dictionaries, with their strings looked up. It is much
    quicker without those that have a time on the GPU."""
    strings = {0: ""}
    for _, records in blocks(path.read_bytes()):
        at, previous = 0, {}
        while at < len(records):
            number, at = varint(records, at)
            size, at = varint(records, at)
            kind, names = RECORDS.get(number, (number, []))
            if not on_gpu and "+gpu_time" in names:
                at += size
                continue
            if kind == "call":
                names = names + call_fields(records[at : at + size])
            event = dict(fields(records[at : at + size], names, previous), type=kind)
            at += size
            if kind == "string":
                strings[event["id"]] = event["text"].decode(errors="replace")
            texts = event.keys() & TEXTS
            yield event | {key: strings[event[key]] for key in texts}
