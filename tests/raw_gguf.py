"""GGUF files, read and written without the program's help."""

import io
import math
import struct
from dataclasses import dataclass

CODES = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
U16, U32, I32, REAL, BOOL, TEXT, ARRAY = 2, 4, 5, 6, 7, 8, 9
# name: (id, weights of a block, its bytes)
TYPES = {
    "F32": (0, 1, 4), "F16": (1, 1, 2), "Q4_0": (2, 32, 18), "Q4_1": (3, 32, 20), "Q5_0": (6, 32, 22),
    "Q5_1": (7, 32, 24), "Q8_0": (8, 32, 34), "Q2_K": (10, 256, 84), "Q3_K": (11, 256, 110), "Q4_K": (12, 256, 144),
    "Q5_K": (13, 256, 176), "Q6_K": (14, 256, 210), "IQ2_XXS": (16, 256, 66), "IQ2_XS": (17, 256, 74),
    "IQ3_XXS": (18, 256, 98), "IQ1_S": (19, 256, 50), "IQ4_NL": (20, 32, 18), "IQ3_S": (21, 256, 110),
    "IQ2_S": (22, 256, 82), "IQ4_XS": (23, 256, 136), "IQ1_M": (29, 256, 56), "BF16": (30, 1, 2),
    "TQ1_0": (34, 256, 54), "TQ2_0": (35, 256, 66), "MXFP4": (39, 32, 17), "NVFP4": (40, 64, 36), "Q1_0": (41, 128, 18),
    "Q2_0": (42, 64, 18), "Q2_0_g128": (42, 128, 34), "F8E4M3": (43, 32, 34), "F8E5M2": (44, 32, 34),
    "2OF4_FP8": (45, 32, 22), "MXFP8": (46, 32, 33), "IU4": (47, 32, 18), "2OF4_F16": (48, 32, 36),
    "MXFP6": (49, 32, 25), "Q4_0_ROCMFP4": (100, 32, 18), "Q4_0_ROCMFP4_FAST": (101, 32, 17),
    "Q6_0_ROCMFPX": (102, 32, 26), "Q8_0_ROCMFPX": (103, 32, 33), "Q3_0_ROCMFPX": (104, 32, 14),
    "PQ2_0": (142, 128, 34), "PTQ1_0": (143, 128, 28), "PQ1_0": (144, 64, 10), "PTQ1_G": (146, 128, 29),
    "Q4_0_ROCMI4": (108, 32, 17), "Q5_0_ROCMFPX": (109, 32, 22), "Q7_0_ROCMFPX": (110, 32, 30),
    "Q2_0_ROCMFPX": (111, 32, 10), "F8_E4M3": (43, 1, 1), "MXFP4_OLLAMA": (4, 32, 17),
}  # fmt: skip


def take(stream, kind):
    if kind == TEXT:
        return stream.read(take(stream, 10)).decode()
    if kind == ARRAY:
        inner = take(stream, U32)
        return inner, [take(stream, inner) for _ in range(take(stream, 10))]
    return struct.unpack(CODES[kind], stream.read(struct.calcsize(CODES[kind])))[0]


def pack(kind, value):
    if kind == TEXT:
        return pack(10, len(value.encode())) + value.encode()
    if kind == ARRAY:
        return struct.pack("<IQ", value[0], len(value[1])) + b"".join(pack(value[0], item) for item in value[1])
    return struct.pack(CODES[kind], value)


def padded(data):
    return data + bytes(-len(data) % 32)


@dataclass
class Model:
    keys: dict  # name: (kind, value)
    tensors: dict  # name: (shape, type, bytes)

    @staticmethod
    def read(path):
        data = path.read_bytes()
        stream = io.BytesIO(data)
        tensor_count, key_count = struct.unpack("<8xQQ", stream.read(24))
        model, listed = Model({}, {}), []
        for _ in range(key_count):
            name, kind = take(stream, TEXT), take(stream, U32)
            model.keys[name] = kind, take(stream, kind)
        for _ in range(tensor_count):
            name, shape = take(stream, TEXT), [take(stream, 10) for _ in range(take(stream, U32))]
            listed.append((name, shape, take(stream, U32), take(stream, 10)))
        data = data[stream.tell() + -stream.tell() % 32 :]
        ends = [*(at for *_, at in listed), len(data)][1:]
        for (name, shape, kind, at), end in zip(listed, ends, strict=True):
            sizes = [math.prod(shape) // count * size for number, count, size in TYPES.values() if number == kind]
            model.tensors[name] = shape, kind, data[at : at + max(size for size in sizes if size <= end - at)]
        return model

    def write(self, path):
        header, data = struct.pack("<4sIQQ", b"GGUF", 3, len(self.tensors), len(self.keys)), b""
        for name, (kind, value) in self.keys.items():
            header += pack(TEXT, name) + pack(U32, kind) + pack(kind, value)
        for name, (shape, kind, content) in self.tensors.items():
            header += pack(TEXT, name) + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, kind, len(data))
            data += padded(content)
        path.write_bytes(padded(header) + data)
        return path

    def split(self, stem):
        """Three parts, of which the first has only the metadata."""
        items, paths = list(self.tensors.items()), []
        for index, tensors in enumerate([[], items[::2], items[1::2]]):
            keys = {"split.no": (U16, index), "split.count": (U16, 3), "split.tensors.count": (I32, len(items))}
            part = Model(keys if index else {**self.keys, **keys}, dict(tensors))
            paths.append(part.write(stem.with_name(f"{stem.name}-{index + 1:05}-of-00003.gguf")))
        return paths

    def layer(self, index):
        prefix = f"blk.{index}."
        return {name.removeprefix(prefix): tensor for name, tensor in self.tensors.items() if name.startswith(prefix)}
