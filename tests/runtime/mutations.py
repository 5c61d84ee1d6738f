"""Random damage to `.fgx` files: to their bytes, and to descriptions as a faulty writer's."""

import struct
import zlib

import cbor2

_HEADER = struct.Struct("<8sQQQQ")
_ODD_VALUES = (
    *(None, True, False, 0.5, 2.0, float("nan"), b"", b"\xff", [], [[]], [0], {}, {"a": 0}),
    *("", "?", "a\0b", "é\n*/", "f64", "bool", "arena", "weight", "dim", "mul", "cpu", "opencl"),
    *("stablehlo", "fusec.launch", "fusec.dispatch", "fusec.invoke", cbor2.CBORTag(27, [])),
)
_ODD_NUMBERS = (0, -1, 1000, 2**40, 2**62, 2**63 - 1, 2**63, 2**64, 10**30, -(2**63), -(10**30))


def with_description(contents, edit):
    """The file as docs/artifacts.md lays it out, with its lengths and checksum made right."""
    magic, version, size, start, _ = _HEADER.unpack_from(contents)
    description, data = cbor2.loads(contents[_HEADER.size :][:size]), contents[start:-4]
    edit(description)
    described = cbor2.dumps(description)
    start = -(-(_HEADER.size + len(described)) // 4096) * 4096
    head = _HEADER.pack(magic, version, len(described), start, start + len(data) + 4) + described
    body = head.ljust(start, b"\0") + data
    return body + struct.pack("<I", zlib.crc32(body))


def damaged(contents, random):
    """Half of the places are in the header, which is read before the checksum."""

    def stretch():
        start = random.randrange(random.choice((_HEADER.size, len(contents))))
        return slice(start, start + random.choice((1, 4, 8, 64, 4096)))

    data, here, there = bytearray(contents), stretch(), stretch()
    match random.choice(("flip", "fill", "cut", "remove", "insert", "swap")):
        case "flip":
            data[here.start] ^= 1 << random.randrange(8)
        case "fill":
            data[here] = random.choice((b"\0", b"\xff")) * len(data[here])
        case "cut":
            del data[here.start :]
        case "remove":
            del data[here]
        case "insert":
            data[here.start : here.start] = data[there]
        case "swap":
            data[here], data[there] = data[there], data[here]
    return bytes(data)


def misdescribed(contents, random):
    """Also what was changed, in words."""
    changes = []

    def edit(description):
        changes.extend(_change(description, random) for _ in range(random.choice((1, 1, 1, 2, 3))))

    return with_description(contents, edit), "; ".join(changes)


def _places(node, path=()):
    """Each value's path, and the list or map that holds it."""
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield (*path, key), node
            yield from _places(node[key], (*path, key))


def _change(description, random):
    """Each field is as likely as any other, however many entries its list has."""
    fields = {}
    for path, holder in _places(description):
        fields.setdefault(tuple(x if isinstance(x, str) else 0 for x in path), []).append(
            (path, holder)
        )
    alike = random.choice(list(fields.values()))
    path, holder = random.choice(alike)
    key, kind = path[-1], random.choice(("remove", "odd", "odd", "near", "near", "near"))
    value = holder[key]
    if kind == "remove":
        del holder[key]
        return f"{path} is removed"
    if kind == "odd":
        value = random.choice(_ODD_VALUES + _ODD_NUMBERS)
    elif isinstance(value, bool):
        value = not value
    elif isinstance(value, int):
        value = random.choice((value - 1, value + 1, 2 * value, random.choice(_ODD_NUMBERS)))
    elif isinstance(value, str | bytes) and random.random() < 0.5:
        cut = random.randrange(len(value) + 1)
        value = value[:cut] + value[cut + 1 :]
    elif isinstance(value, list) and value:
        value = random.choice((value[::-1], value + value[-1:], value * 70))
    else:
        other_path, other = random.choice(alike)
        value = other[other_path[-1]]
    holder[key] = cbor2.loads(cbor2.dumps(value))  # a copy, in which no list is shared
    return f"{path} is {value!r:.80}"
