"""Small shards with chosen contents. The checksums are computed apart from the product's."""

import io
import struct
import tarfile


def tar_of(members, dialect=tarfile.USTAR_FORMAT):
    """A member is a name, which gets 10 bytes, or (name, bytes), or (TarInfo, bytes)."""
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w", format=dialect) as archive:
        for member in members:
            name, data = (member, b"0123456789") if isinstance(member, str) else member
            info = tarfile.TarInfo(name) if isinstance(name, str) else name
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return output.getvalue()


def _crc_of_byte(crc):
    for _ in range(8):
        crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc


CRC_TABLE = [_crc_of_byte(byte) for byte in range(256)]


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc = CRC_TABLE[(crc ^ byte) & 0xFF] ^ crc >> 8
    return crc ^ 0xFFFFFFFF


def _with_crc(data):
    crc = crc32c(data)
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def tfrecord_of(payloads):
    return b"".join(_with_crc(struct.pack("<Q", len(data))) + _with_crc(data) for data in payloads)


def write_files(folder, files):
    """Writes {name: bytes} and returns the paths."""
    paths = [folder / name for name in files]
    for path, data in zip(paths, files.values(), strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    return paths
